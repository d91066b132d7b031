import json
from collections import Counter
from pathlib import Path

import msgspec
import yaml

from stowage.api.fleet import NodeGroup
from stowage.hardware.simulated import simulated_node
from stowage.kube.kinds import INVENTORIES, NODES, PLACEMENTS
from tests.builders import A100, CPU, H100, L4, RTX2080TI, manifest
from tests.cli.commands import stowage
from tests.cluster.harness import eventually

ROOT = Path(__file__).parents[2]


def test_applied_bentos_get_annotated_placements(cluster, bentos):
    cluster.add_nodes({**H100, "count": 2}, L4, CPU)
    bentos.apply("small", resources={"gpu": 1, "gpuType": "nvidia-l4"})
    bentos.apply("llama3.3", resources={"gpu": 16, "gpuType": "nvidia-a100-80gb", "cpu": 8})
    bentos.placed("small")
    (large,) = bentos.placed("llama3.3")
    assert bentos.nodes("small") == ["l4-0"]
    assert large["spec"]["pods"] == [{"node": "h100-0", "gpus": 8}, {"node": "h100-1", "gpus": 8}]
    assert large["spec"]["podRequests"] == {"cpu": "4", "nvidia.com/gpu": "8", "rdma/hca": "1"}
    assert large["metadata"]["annotations"]["stowage.dev/tensor-parallel"] == "8"
    assert large["metadata"]["annotations"]["stowage.dev/pipeline-degree"] == "1"
    assert "finalizers" not in bentos.get("small")["metadata"]
    for kind in ("bentos", "bentoplacements", "nodeinventories"):
        assert "nvidia-l4" in cluster.kubectl("get", kind, "-n", bentos.namespace).stdout


def test_only_the_first_25_of_many_new_replicas_get_an_event(cluster, bentos, controller):
    cluster.add_nodes({**H100, "count": 4})
    bentos.create("many", replicas=27, resources={"gpu": 1})
    assert len(bentos.placed("many")) == 27
    numbers = sorted(int(each["message"].split()[1]) for each in bentos.events("many"))
    assert numbers == list(range(25))
    assert f"{bentos.namespace}/many: Placed: Replica 26" in controller.log_path.read_text()


def test_a_real_bento_is_placed(cluster, bentos, data_dir):
    real = yaml.safe_load(next((data_dir / "bentos/real").glob("29-*")).read_text())
    wanted = real["services"][0]["config"]["resources"]
    cluster.add_nodes(H100, A100, L4)
    bentos.apply(real["name"], resources={"gpu": wanted["gpu"], "gpuType": wanted["gpu_type"]})
    (placement,) = bentos.placed(real["name"])
    assert placement["spec"]["pods"] == [{"node": "a100-0", "gpus": 4}]


def test_moe_training_gets_the_published_degree_on_the_published_hardware(cluster, bentos):
    cluster.add_nodes({**RTX2080TI, "count": 4})
    cluster.kubectl("apply", "-n", bentos.namespace, "-f", ROOT / "examples/moe.yaml")
    (placement,) = bentos.placed("moe")
    assert placement["metadata"]["annotations"]["stowage.dev/pipeline-degree"] == "3"


def test_a_refusal_says_why_and_ends_when_a_node_arrives(cluster, bentos):
    cluster.add_nodes(L4, CPU)
    bentos.apply("big", resources={"gpu": 2, "gpuType": "nvidia-h100-80gb"})
    words = "Of 2 nodes: 1 with no GPUs; 1 with only 24 GB per GPU."
    eventually(lambda: words in bentos.refused("big", "NoMatchingNodes")["message"])
    event = eventually(lambda: bentos.events("big"))[0]
    assert (event["type"], event["reason"]) == ("Warning", "NoMatchingNodes")
    assert "Needs 2 GPUs" in event["message"]
    cluster.add_nodes(H100)
    assert bentos.placed("big")


def test_deleting_a_bento_frees_its_gpus(cluster, bentos):
    cluster.add_nodes(L4)
    bentos.create("first", resources={"gpu": 4})
    bentos.placed("first")
    bentos.create("second", resources={"gpu": 4})
    bentos.refused("second", "InsufficientCapacity")
    bentos.delete("first")
    assert bentos.placed("second")
    assert bentos.placements("first") == []


def test_a_foreign_pod_counts_until_it_finishes(cluster, bentos):
    cluster.add_nodes(L4)
    path = bentos.foreign_pod("other", "l4-0", gpu=3)
    bentos.create("model", resources={"gpu": 2})
    bentos.refused("model", "InsufficientCapacity")
    cluster.client.patch(f"{path}/status", {"status": {"phase": "Succeeded"}})
    assert bentos.placed("model")


def test_a_foreign_pod_that_takes_the_room_wins(cluster, bentos):
    cluster.add_nodes({**L4, "count": 2})
    bentos.create("model", resources={"gpu": 4})
    bentos.placed("model")
    (taken,) = bentos.nodes("model")
    bentos.foreign_pod("other", taken, gpu=1)
    eventually(lambda: bentos.nodes("model") == list({"l4-0", "l4-1"} - {taken}))


def test_a_reservation_leaves_a_cordoned_or_deleted_node(cluster, bentos):
    cluster.add_nodes({**L4, "count": 3})
    bentos.barrier()
    bentos.create("model", resources={"gpu": 4})
    bentos.placed("model")
    cluster.kubectl("cordon", "l4-0")
    eventually(lambda: bentos.nodes("model") == ["l4-1"])
    cluster.client.delete(NODES.path(name="l4-1"))
    eventually(lambda: bentos.nodes("model") == ["l4-2"])


def test_no_gpu_is_booked_twice_across_a_crash(cluster, controller, bentos):
    cluster.add_nodes({**H100, "count": 4})
    for index in range(40):
        bentos.create(f"b{index}", resources={"gpu": 1})
        if index == 15:
            eventually(bentos.placements)
            controller.stop(grace_seconds=0)
            before = {each["metadata"]["uid"] for each in bentos.placements()}
    controller.start()
    bentos.barrier()
    placements = bentos.placements()
    assert Counter(each["spec"]["pods"][0]["node"] for each in placements) == {
        f"h100-{index}": 8 for index in range(4)
    }
    assert len({each["spec"]["bento"] for each in placements}) == 32
    assert before <= {each["metadata"]["uid"] for each in placements}


def test_replicas_come_and_go_without_moving_the_others(cluster, bentos):
    cluster.add_nodes(L4)
    bentos.create("model", replicas=2, resources={"gpu": 1})
    first = bentos.placed("model")[0]
    bentos.change("model", replicas=5)
    assert bentos.refused("model")["message"].startswith("4 of 5 replicas are placed.")
    bentos.change("model", replicas=1)
    assert bentos.placed("model") == [first]


def test_a_change_replaces_the_placement_only_if_it_fits(cluster, bentos):
    cluster.add_nodes(L4)
    bentos.create("model", resources={"gpu": 3})
    before = bentos.placed("model")
    bentos.change("model", resources={"gpu": 5})
    bentos.refused("model", "NoMatchingNodes")
    assert bentos.placements("model") == before
    bentos.change("model", resources={"gpu": 4})
    assert [each["spec"]["gpus"] for each in bentos.placed("model")] == [4]


def test_a_deleted_placement_is_made_again(cluster, bentos):
    cluster.add_nodes(L4)
    bentos.create("model", resources={"gpu": 1})
    name = bentos.placed("model")[0]["metadata"]["name"]
    cluster.client.delete(PLACEMENTS.path(bentos.namespace, name))
    assert eventually(lambda: bentos.placements("model"))[0]["metadata"]["name"] != name


def test_a_bad_bento_is_refused_and_stops_no_other(cluster, bentos):
    cluster.add_nodes(L4)
    bentos.create("typo", resources={"gpuType": "nvidia-l44"})
    bentos.create("template", template={"spec": {"containers": 7}})
    bentos.create("good", resources={"gpu": 1})
    assert "nvidia-l4" in bentos.refused("typo", "InvalidSpec")["message"]
    assert "containers" in bentos.refused("template", "InvalidSpec")["message"]
    assert bentos.placed("good")


def test_plan_reads_the_live_cluster_and_writes_nothing(cluster, bentos):
    cluster.add_nodes({**L4, "count": 2})
    bentos.foreign_pod("other", "l4-0", gpu=1)
    text = json.dumps(manifest(resources={"gpu": 4}))
    result = stowage("plan", "-", "--kubeconfig", cluster.kubeconfig, "-o", "json", stdin=text)
    assert json.loads(result.stdout)["placements"][0]["spec"]["pods"][0]["node"] == "l4-1"
    assert cluster.client.get(PLACEMENTS.path())["items"] == []


def test_a_node_without_an_agent_is_used_by_its_other_labels(cluster, bentos):
    node = simulated_node(msgspec.convert(L4, NodeGroup), "bare")
    node["metadata"]["labels"]["cloud.google.com/gke-accelerator"] = "nvidia-l4"
    cluster.client.create(NODES.path(), node)
    bentos.create("model", resources={"gpu": 2, "gpuType": "nvidia-l4"})
    assert "guessed" in bentos.condition("model")["message"]
    assert bentos.nodes("model") == ["bare"]


def test_lost_gpus_and_time_slices_are_not_booked(cluster, bentos):
    cluster.add_nodes({**L4, "count": 2})
    fault = [{"op": "add", "path": "/spec/gpus/0/fault", "value": "fallen off the bus"}]
    cluster.client.patch(INVENTORIES.path(name="l4-0"), fault)
    slices = {"nvidia.com/gpu": "40"}
    status = {"status": {"capacity": slices, "allocatable": slices}}
    cluster.client.patch(NODES.path(name="l4-1", subresource="status"), status)
    bentos.create("model", resources={"gpu": 4})
    words = "1 with time slices, not whole GPUs"
    eventually(lambda: words in bentos.refused("model", "NoMatchingNodes")["message"])
    bentos.change("model", resources={"gpu": 3})
    assert bentos.placed("model")[0]["spec"]["pods"] == [{"node": "l4-0", "gpus": 3}]


def test_more_but_smaller_replicas_take_the_room_of_the_old_ones(cluster, bentos):
    cluster.add_nodes({**L4, "count": 2})
    bentos.create("model", replicas=2, resources={"gpu": 4})
    bentos.placed("model")
    bentos.change("model", replicas=4, resources={"gpu": 2})
    assert [each["spec"]["gpus"] for each in bentos.placed("model")] == [2, 2, 2, 2]


def test_a_rejected_placement_is_reported_and_tried_again(cluster, bentos):
    cluster.add_nodes(L4)
    quota = ("quota", "none", "-n", bentos.namespace)
    cluster.kubectl("create", *quota, "--hard=count/bentoplacements.stowage.dev=0")
    eventually(lambda: "used" in cluster.kubectl("get", *quota, "-o", "json").stdout)
    bentos.create("model", resources={"gpu": 1})
    assert "quota" in bentos.refused("model", "Rejected")["message"]
    version = bentos.get("model")["metadata"]["resourceVersion"]
    bentos.barrier()
    assert bentos.get("model")["metadata"]["resourceVersion"] == version
    cluster.kubectl("delete", *quota)
    assert bentos.placed("model")
