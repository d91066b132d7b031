import pytest

from stowage.kube.kinds import INVENTORIES, JOBS, NODES, PODS, SERVICES, STATEFUL_SETS
from tests.builders import H100, L4, LLAMA_8B
from tests.cluster.agreement import why
from tests.cluster.harness import eventually
from tests.cluster.pods import (
    end_pod,
    evict,
    is_gated,
    live_pods,
    lose_node,
    names,
    nodes_of,
    path_of,
    pods_allowed_only_if,
    restart_container,
    running,
    set_node_status,
    template,
    training,
)

CONTROLLER_ARGS = ("--start-timeout=8", "--fence-timeout=4", "--node-grace=1")
pytestmark = pytest.mark.usefixtures("kubelet")


def last_attempt(bentos, name):
    return eventually(lambda: bentos.get(name)["status"].get("lastAttempts"))[0]


def test_serving_runs_behind_one_service_over_its_leaders(cluster, bentos):
    cluster.add_nodes({**L4, "count": 4})
    resources = {"gpu": 8}
    bentos.apply(
        "70b.chat", replicas=2, model=LLAMA_8B, serving={}, resources=resources, template=template()
    )
    pods = running(bentos, "70b.chat")
    status = bentos.get("70b.chat")["status"]
    assert (status["replicas"], status["readyReplicas"], len(pods)) == (2, 2, 4)
    assert len(bentos.children(STATEFUL_SETS)) == 2
    for placement in bentos.placements("70b.chat"):
        own = [
            pod for pod in pods if pod["metadata"]["name"].startswith(placement["metadata"]["name"])
        ]
        assert nodes_of(own) == [pod["node"] for pod in placement["spec"]["pods"]]
    service = cluster.client.get(SERVICES.path(bentos.namespace, status["serviceName"]))
    selector = ",".join(map("=".join, service["spec"]["selector"].items()))
    for each in (selector, status["selector"]):
        selected = cluster.client.get(PODS.path(bentos.namespace), {"labelSelector": each})
        assert sorted(names(selected["items"])) == sorted(names(pods[:2]))
    spec = pods[0]["spec"]
    assert spec["enableServiceLinks"] is False
    assert any(volume.get("emptyDir", {}).get("medium") == "Memory" for volume in spec["volumes"])
    assert spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "4"


def test_finished_training_frees_its_gpus_and_keeps_its_logs(cluster, bentos):
    cluster.add_nodes({**L4, "count": 2})
    bentos.create("train", **training())
    pods = running(bentos, "train")
    bentos.create("next", resources={"gpu": 8})
    for pod in pods:
        end_pod(cluster, pod, 0)
    bentos.condition("train", "Complete")
    assert bentos.placed("next")
    assert bentos.placements("train") == []
    assert len(live_pods(bentos, "train")) == 2
    bentos.delete("train")
    eventually(lambda: bentos.children(JOBS) == [])


def test_program_failures_count_and_disruptions_do_not(cluster, bentos):
    cluster.add_nodes({**L4, "count": 3})
    bentos.create("train", **training(maxRestarts=1))
    first = running(bentos, "train")
    evict(cluster, first[1])
    second = running(bentos, "train", other_than=first)
    assert nodes_of(first)[1] not in nodes_of(second)
    assert last_attempt(bentos, "train").get("failures", 0) == 0
    end_pod(cluster, second[0], 3)
    third = running(bentos, "train", other_than=second)
    assert last_attempt(bentos, "train")["failures"] == 1
    end_pod(cluster, third[0], 3)
    assert "exited with 3" in bentos.condition("train", "Failed")["message"]
    eventually(lambda: bentos.placements("train") == [])


@pytest.mark.parametrize("accident", ["restart", "delete", "replace unseen"])
def test_one_dead_member_restarts_the_whole_replica(cluster, controller, bentos, accident):
    cluster.add_nodes({**L4, "count": 2})
    bentos.create("model", resources={"gpu": 8}, template=template())
    first = running(bentos, "model")
    if accident == "restart":
        restart_container(cluster, first[1])
    elif accident == "delete":
        cluster.client.delete(path_of(first[1]))
    else:
        controller.stop(grace_seconds=0)
        cluster.client.delete(path_of(first[1]), gracePeriodSeconds=0)
        eventually(lambda: any(map(is_gated, live_pods(bentos, "model"))))
        controller.start()
    assert len(running(bentos, "model", other_than=first)) == 2
    assert last_attempt(bentos, "model")["outcome"] == (
        "Failed" if accident == "restart" else "Disrupted"
    )


@pytest.mark.parametrize("accident", ["lost", "deleted", "drained", "gpu unhealthy", "gpu lost"])
def test_a_replica_leaves_a_bad_node(cluster, bentos, accident):
    cluster.add_nodes({**L4, "count": 3})
    bentos.create("model", resources={"gpu": 8}, template=template())
    first = running(bentos, "model")
    bad = nodes_of(first)[0]
    if accident == "lost":
        lose_node(cluster, bad)
    elif accident == "deleted":
        cluster.client.delete(NODES.path(name=bad))
    elif accident == "drained":
        cluster.kubectl("drain", bad, "--delete-emptydir-data")
    elif accident == "gpu unhealthy":
        set_node_status(cluster, bad, allocatable={"nvidia.com/gpu": "3"})
    else:
        fault = [{"op": "add", "path": "/spec/gpus/0/fault", "value": "lost"}]
        cluster.client.patch(INVENTORIES.path(name=bad), fault)
    assert bad not in nodes_of(running(bentos, "model", other_than=first))


def test_a_running_replica_never_moves_without_cause(cluster, controller, bentos):
    cluster.add_nodes(H100)
    bentos.create("model", resources={"gpu": 1}, template=template())
    first = running(bentos, "model")
    cluster.add_nodes(L4)
    cluster.kubectl("cordon", "h100-0")
    set_node_status(cluster, "h100-0", allocatable={"nvidia.com/gpu": "0"})
    controller.stop(grace_seconds=0)
    controller.start()
    bentos.barrier()
    assert bentos.get("model")["status"]["readyReplicas"] == 1
    assert running(bentos, "model") == first


def test_only_whole_groups_start(cluster, bentos):
    cluster.add_nodes({**L4, "gpus": 1, "count": 5})
    bentos.create("model", replicas=3, resources={"gpu": 2}, template=template())
    bentos.refused("model", "InsufficientCapacity")
    eventually(lambda: bentos.get("model")["status"]["readyReplicas"] == 2)
    assert len(live_pods(bentos, "model")) == 4


def test_free_gpus_count_per_node_and_small_holes_fill_first(cluster, bentos):
    cluster.add_nodes({**L4, "count": 3})
    for index, taken in enumerate((2, 3, 3)):
        bentos.foreign_pod(f"other-{index}", f"l4-{index}", gpu=taken)
    bentos.barrier()
    for name, gpus in (("a", 1), ("b", 1), ("c", 2)):
        bentos.create(name, resources={"gpu": gpus}, template=template())
        pods = running(bentos, name)
    assert nodes_of(pods) == ["l4-0"]


def test_tainted_nodes_and_nodes_without_pod_slots_are_not_capacity(cluster, bentos):
    cluster.add_nodes({**L4, "count": 3})
    cluster.kubectl("taint", "node", "l4-0", "team=a:NoSchedule")
    set_node_status(cluster, "l4-1", allocatable={"pods": "1"})
    bentos.foreign_pod("other", "l4-1")
    bentos.barrier()
    bentos.create("model", resources={"gpu": 1}, template=template())
    assert nodes_of(running(bentos, "model")) == ["l4-2"]
    assert len(bentos.events("model")) == 1


def test_a_node_tainted_before_binding_changes_the_plan(cluster, bentos):
    cluster.add_nodes({**L4, "count": 2})
    held = template(schedulingGates=[{"name": "example.com/hold"}])
    bentos.create("model", resources={"gpu": 4}, template=held)

    def released():
        return [pod for pod in live_pods(bentos, "model") if not is_gated(pod)]

    (pod,) = eventually(released)
    assert pod["spec"]["schedulingGates"] == [{"name": "example.com/hold"}]
    (planned,) = bentos.nodes("model")
    cluster.kubectl("taint", "node", planned, "broken:NoSchedule")
    eventually(lambda: names(released()) not in ([], names([pod])))
    cluster.client.patch(path_of(released()[0]), {"spec": {"schedulingGates": None}})
    assert nodes_of(running(bentos, "model")) != [planned]


def test_half_a_gang_stays_gated_and_starts_again(cluster, bentos):
    cluster.add_nodes({**L4, "count": 2})
    with pods_allowed_only_if(bentos, "!object.metadata.name.endsWith('-1')"):
        probe = ("run", "p-1", "--image=x", "--dry-run=server", "-n", bentos.namespace)
        eventually(lambda: cluster.kubectl(*probe, check=False).returncode)
        bentos.create("model", resources={"gpu": 8}, template=template())

        def gave_up():
            assert all(map(is_gated, live_pods(bentos, "model")))
            return bentos.get("model").get("status", {}).get("lastAttempts")

        assert "only 1 of its 2 pods were created" in eventually(gave_up)[0]["message"]
    assert len(running(bentos, "model")) == 2


def test_a_constraint_that_is_not_modelled_is_named_and_survived(cluster, bentos):
    cluster.add_nodes({**L4, "count": 2})
    port = template(container={"ports": [{"containerPort": 80, "hostPort": 8080}]})
    bentos.create("first", resources={"gpu": 1}, template=port)
    first = running(bentos, "first")
    bentos.create("second", resources={"gpu": 1}, template=port)
    assert "does not model hostPort" in bentos.condition("second")["message"]
    assert "free ports" in last_attempt(bentos, "second")["message"]
    assert nodes_of(running(bentos, "second")) != nodes_of(first)


def test_training_waits_for_old_pods_until_the_fence_times_out(cluster, bentos):
    cluster.add_nodes({**L4, "count": 2})
    job = training(4)
    job["template"]["spec"]["terminationGracePeriodSeconds"] = 3
    bentos.create("train", **job)
    first = running(bentos, "train")
    lose_node(cluster, nodes_of(first)[0])
    eventually(
        lambda: "writing checkpoints" in bentos.condition("train", "Ready", "False")["message"]
    )
    assert all(map(is_gated, live_pods(bentos, "train")))
    assert running(bentos, "train", other_than=first)
    assert cluster.client.find(path_of(first[0]))


def test_training_keeps_its_layout_unless_relayout_allows(cluster, bentos):
    cluster.add_nodes(L4)
    bentos.create("train", **training(4))
    first = running(bentos, "train")
    eventually(lambda: bentos.get("train")["status"].get("layout"))
    cluster.add_nodes(H100)
    bentos.change("train", resources={"gpu": 2})
    assert "relayout" in bentos.refused("train", "InvalidSpec")["message"]
    bentos.change("train", resources={"gpu": 4})
    assert running(bentos, "train") == first
    cluster.kubectl("drain", "l4-0", "--delete-emptydir-data")
    message = bentos.refused("train", "NoMatchingNodes")["message"]
    assert "Training began on 4 x nvidia-l4" in message
    (patch,) = filter(None, (each["patch"] for each in why(bentos, "train")["remedies"]))
    assert patch == {"spec": {"training": {"relayout": "Always"}}}
    bentos.change("train", **patch["spec"])
    assert nodes_of(running(bentos, "train", other_than=first)) == ["h100-0"]


@pytest.mark.parametrize(
    ("bad", "reason", "words"),
    [
        (template(container={"imagePullPolicyy": "Always"}), "InvalidSpec", "imagePullPolicyy"),
        (template(container={"name": "Bad_Name"}), "InvalidSpec", "Bad_Name"),
        (template(nodeName="l4-0"), "InvalidSpec", "nodeName"),
        (template(serviceAccountName="missing"), "Rejected", "missing"),
    ],
)
def test_a_bad_template_is_refused_and_holds_no_gpus(cluster, bentos, bad, reason, words):
    cluster.add_nodes(L4)
    bentos.create("model", resources={"gpu": 1}, template=bad)
    assert words in bentos.refused("model", reason)["message"]
    assert bentos.placements("model") == []


def test_the_pin_narrows_every_affinity_term(cluster, bentos):
    cluster.add_nodes({**L4, "count": 4})
    terms = [
        {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": hosts}]}
        for hosts in (["l4-1"], ["l4-2", "l4-3"])
    ]
    affinity = {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}
        }
    }
    bentos.create("model", resources={"gpu": 12}, template=template(affinity=affinity))
    assert nodes_of(running(bentos, "model")) == ["l4-1", "l4-2", "l4-3"]


def test_misleading_labels_do_not_mislead(cluster, bentos):
    """gpu.count outlives MIG, gpu.memory can be in bytes, and the first GPU can be the largest."""
    cluster.add_nodes({**H100, "name": "mig"}, {**H100, "name": "mixed"}, {**L4, "name": "bytes"})
    cluster.kubectl("label", "node", "mig-0", "nvidia.com/gpu.count=8")
    set_node_status(
        cluster, "mig-0", allocatable={"nvidia.com/gpu": "0", "nvidia.com/mig-1g.10gb": "56"}
    )
    small = {"index": 7, "name": "NVIDIA L4", "memoryMiB": 23034}
    cluster.client.patch(
        INVENTORIES.path(name="mixed-0"),
        [{"op": "replace", "path": "/spec/gpus/7", "value": small}],
    )
    cluster.client.delete(INVENTORIES.path(name="bytes-0"))
    cluster.kubectl(
        "label",
        "node",
        "bytes-0",
        "stowage.dev/gpu.memory-mib-",
        "nvidia.com/gpu.memory=24152899584",
    )
    bentos.create("model", resources={"gpuType": "nvidia-h100-80gb"}, template=template())
    words = "2 with only 24 GB per GPU; 1 with MIG slices"
    eventually(lambda: words in bentos.refused("model", "NoMatchingNodes")["message"])


@pytest.mark.parametrize(("exit_code", "ending"), [(0, "Complete"), (1, "Failed")])
def test_a_sidecar_does_not_keep_finished_training_on_its_gpus(cluster, bentos, exit_code, ending):
    cluster.add_nodes(L4)
    job = training(4, maxRestarts=0)
    job["template"]["spec"]["containers"].append({"name": "logs", "image": "shipper"})
    bentos.create("train", **job)
    end_pod(cluster, running(bentos, "train")[0], exit_code, phase="Running")
    bentos.condition("train", ending)
    eventually(lambda: bentos.children(PODS) == [])
