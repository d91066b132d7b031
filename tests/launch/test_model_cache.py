import json

import pytest

from stowage.errors import InputError
from stowage.launch.download_job import download_job
from stowage.placement.request.model_cache import copy_of
from tests.builders import LLAMA_8B, bento
from tests.launch.pods import Replica, template

COMMIT = "a" * 40
ROOT = "/var/cache/stowage-models"
PATH = f"{ROOT}/org--llama/{COMMIT}"
CLAIM, HOST = {"claimName": "models"}, {"hostPath": "/mnt/models"}


def cached(cache=CLAIM, **spec):
    model = {**LLAMA_8B, "id": "org/llama", "revision": COMMIT, "cache": cache}
    return {"model": model, "template": template(), "resources": {"gpu": 1}, **spec}


def job_pod(cache=CLAIM, node="", pod=None, **first):
    spec = bento(**cached(cache, template=template(pod, **first))).spec
    job = download_job(spec, copy_of(spec), node=node, image="stowage")
    return job["spec"]["template"]["spec"]


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_an_engine_loads_the_copy_offline_and_serves_it_under_its_id(engine):
    replica = Replica(**cached(serving={"engine": engine}))
    argv = replica.argv()
    assert PATH in argv
    assert "--revision" not in argv
    assert argv[argv.index("--served-model-name") + 1] == "org/llama"
    assert replica.env()["HF_HUB_OFFLINE"] == "1"
    assert replica.volume(ROOT)["persistentVolumeClaim"] == CLAIM
    assert {"name": "stowage-models", "mountPath": ROOT, "readOnly": True} in (
        replica.first["volumeMounts"]
    )


def test_training_is_told_the_path_and_keeps_the_hub_for_its_data():
    own = template(command=["torchrun", "train.py"])
    replica = Replica(**cached(HOST, training={}, resources={"gpu": 8}, template=own))
    plan = json.loads(replica.metadata["annotations"]["stowage.dev/file.plan.json"])
    assert plan["model"]["path"] == replica.env()["STOWAGE_MODEL_PATH"] == PATH
    assert "HF_HUB_OFFLINE" not in replica.env()
    assert replica.volume(ROOT)["hostPath"]["path"] == "/mnt/models"


def test_a_claim_that_the_template_mounts_too_stays_one_volume():
    own = template({"volumes": [{"name": "mine", "persistentVolumeClaim": CLAIM}]})
    assert Replica(**cached(template=own)).volume(ROOT)["name"] == "mine"


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"cache": {}}, "exactly one of claimName and hostPath"),
        ({"cache": CLAIM | HOST}, "exactly one of claimName and hostPath"),
        ({"cache": {"hostPath": "models"}}, "hostPath"),
        ({"cache": {"hostPath": "/mnt/../etc"}}, "hostPath"),
        ({"cache": {"hostPath": "/"}}, "hostPath"),
        ({"cache": CLAIM, "path": "/models"}, "set id and leave out path"),
        ({"cache": CLAIM, "id": None}, "set id and leave out path"),
    ],
)
def test_a_cache_that_cannot_work_is_refused(model, words):
    with pytest.raises(InputError, match=words):
        bento(model={"id": "org/llama"} | model)


def test_a_command_that_names_the_model_is_refused():
    own = template(command=["vllm", "serve", "org/llama"])
    with pytest.raises(InputError, match="remove the model from the command"):
        Replica(**cached(serving={}, template=own))


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize("args", [["--revision", "v2"], ["--revision=v2"]])
def test_a_revision_in_the_template_is_refused_since_the_copy_is_of_another(engine, args):
    spec = cached(serving={"engine": engine}, template=template(args=args))
    with pytest.raises(InputError, match=r"--revision.*model\.revision"):
        Replica(**spec)


@pytest.mark.parametrize("args", [["--load-format", "mistral"], ["--load_format=mistral"]])
def test_mistrals_own_format_is_a_copy_of_its_own(args):
    assert "--consolidated" in job_pod(args=args)["containers"][0]["args"]
    assert (
        f"{PATH}~consolidated" in Replica(**cached(serving={}, template=template(args=args))).argv()
    )


def test_the_job_reaches_the_hub_as_the_engine_would_and_takes_nothing_else():
    secret = {"secretKeyRef": {"name": "hub", "key": "token"}}
    taken = [
        {"name": "MINE", "valueFrom": secret},
        {"name": "HF_TOKEN", "value": "$(MINE)"},
        {"name": "https_proxy", "value": "http://proxy"},
        {"name": "SSL_CERT_FILE", "value": "/certs/ca.pem"},
    ]
    left = [{"name": "LD_PRELOAD", "value": "x.so"}, {"name": "HF_HUB_OFFLINE", "value": "1"}]
    pod = job_pod(
        pod={"volumes": [{"name": name, "emptyDir": {}} for name in ("certs", "data")]},
        env=taken + left,
        envFrom=[{"secretRef": {"name": "all"}}],
        volumeMounts=[{"name": name, "mountPath": f"/{name}"} for name in ("certs", "data")],
        resources={"limits": {"nvidia.com/gpu": 1}},
    )
    (container,) = pod["containers"]
    assert container["env"][: len(taken)] == taken
    assert {"name": "HF_HUB_VERBOSITY", "value": "error"} in container["env"]
    assert not any(each in container["env"] for each in left)
    assert container["envFrom"] == [{"secretRef": {"name": "all"}}]
    assert [each["name"] for each in pod["volumes"]][2:] == ["certs"]
    assert set(container["resources"]["limits"]) == {"cpu", "memory"}


@pytest.mark.parametrize(
    ("cache", "stated", "expected"),
    [
        (CLAIM, {}, (None, 65532, True)),
        (CLAIM, {"runAsUser": 1000, "fsGroup": 2000}, (1000, 2000, True)),
        (HOST, {}, (0, None, False)),
        (HOST, {"runAsUser": 1000}, (1000, None, True)),
    ],
)
def test_the_job_writes_as_a_user_who_may(cache, stated, expected):
    context = job_pod(cache, pod={"securityContext": stated})["securityContext"]
    assert tuple(map(context.get, ("runAsUser", "fsGroup", "runAsNonRoot"))) == expected
