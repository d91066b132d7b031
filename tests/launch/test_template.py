import pytest

from stowage.errors import InputError
from stowage.launch.template import checked_template
from tests.builders import bento
from tests.launch.pods import SERVING, TRAINING, WIDE_SERVING, Replica, template

PIN = {"annotations": {"stowage.dev/pin": "true"}}


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({}, "containers is empty"),
        ({"containers": []}, "containers: unknown field"),
        (template(args=["--port", 80]), r"args\[1\]: expected text, got a whole number"),
        (template(env={"A": "b"}), "env: expected a list, got a mapping"),
        (template({"nodeName": "a"}), "nodeName"),
        (template({"subdomain": "a"}), "subdomain"),
        (template({"restartPolicy": "Never"}), "must be Always"),
        (template({"activeDeadlineSeconds": 5}), "only for training"),
        (template({"enableServiceLinks": True}), "VLLM_PORT"),
        (template({"schedulingGates": [{"name": "stowage.dev/placement"}]}), "gate"),
        (template({"volumes": [{"name": "stowage-shm"}]}), "stowage-shm"),
        (template({"initContainers": [{"name": "a", "args": ["$(STOWAGE_ARGS)"]}]}), "first"),
        (template(metadata={"name": "a"}), "metadata.name"),
        (template(metadata={"labels": {"stowage.dev/rank": "0"}}), "label"),
        (template(metadata={"labels": {"job-name": "a"}}), "label"),
        (template(metadata={"annotations": {"stowage.dev/pin": "yes"}}), "true"),
        (template(metadata={"annotations": {"stowage.dev/gang": "a"}}), "not for templates"),
        (template(metadata=PIN), "state that command"),
        (template(volumeMounts=[{"name": "a", "mountPath": "/etc/stowage/"}]), "clashes"),
        (template(env=[{"name": "STOWAGE_NODE_RANK", "value": "0"}]), "set by Stowage"),
        (template(ports=[{"name": "http", "containerPort": 80}]), "serving.port"),
        (template(command=["/bin/bash", "-c"], args=["vllm serve"]), "where they belong"),
        (template(command=["bash", "-eo", "pipefail", "-c", "vllm serve"]), "where they belong"),
        (template(command=["sh", "-c", 'vllm serve "$@"']), "where they belong"),
        (template(command=["sh", "-c", 'vllm serve "$(STOWAGE_ARGS)"']), "inside quotes"),
    ],
)
def test_faults_that_need_no_placement(own, words):
    with pytest.raises(InputError, match=f"^template: .*{words}"):
        checked_template(bento(**SERVING, template=own).spec)


@pytest.mark.parametrize(
    ("spec", "own", "words"),
    [
        (SERVING, template(args=["--tensor_parallel_size=1"]), "--tensor_parallel_size"),
        (
            TRAINING,
            template(command=["sh", "-c", "torchrun --nproc-per-node auto a.py $(STOWAGE_ARGS)"]),
            "--nproc-per-node",
        ),
        (TRAINING, template(env=[{"name": "PET_NNODES", "value": "1"}]), "needs '2'"),
        (TRAINING, template(env=[{"name": "PET_RDZV_BACKEND", "value": "c10d"}]), "PET_RDZV"),
        (SERVING, template(args=["-c", "vllm serve -tp 1 \\\n $(STOWAGE_ARGS)"]), "-tp"),
        (TRAINING, template({"dnsPolicy": "Default"}), "look up their leader"),
        (WIDE_SERVING, template(livenessProbe={"grpc": {"port": 1}}), "only on the .* leader"),
        (WIDE_SERVING, template(livenessProbe={"httpGet": {"port": "a"}}), "lacks"),
        (SERVING, template(metadata=PIN, command=["vllm"]), "runtime image"),
    ],
)
def test_faults_that_the_placement_shows(spec, own, words):
    with pytest.raises(InputError, match=f"^template: .*{words}"):
        Replica(**spec, template=own)


@pytest.mark.parametrize(
    "own",
    [
        template(command=["bash", "serve.sh", "-c", "a.yaml"]),
        template(command=["sh", "-c", "pip install -r a.txt && vllm serve $(STOWAGE_ARGS)"]),
        template(command=["python3", "-c", "import serve"]),
        template(metadata={"creationTimestamp": None}, env=None),
    ],
)
def test_lookalikes_are_accepted(own):
    assert any("/models/llama" in word for word in Replica(**SERVING, template=own).argv())
