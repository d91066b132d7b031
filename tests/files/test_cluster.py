import pytest
import yaml

from stowage.api.base import Metadata
from stowage.api.fleet import NodeGroup
from stowage.api.inventory import NodeInventory
from stowage.errors import InputError
from stowage.files.cluster import read_cluster
from stowage.hardware.simulated import simulated_inventory, simulated_node
from stowage.lifecycle.plan import plan
from tests.builders import bento

GROUP = NodeGroup(name="a", gpu="nvidia-l4", gpus=4)
NODE = simulated_node(GROUP, "a-0")
INVENTORY = NodeInventory(metadata=Metadata(name="a-0"), spec=simulated_inventory(GROUP, "a-0"))
POD = {
    "kind": "Pod",
    "metadata": {"name": "p", "namespace": "x"},
    "spec": {
        "nodeName": "a-0",
        "containers": [{"name": "c", "resources": {"requests": {"nvidia.com/gpu": "3"}}}],
    },
}


def read(tmp_path, text):
    (path := tmp_path / "cluster.yaml").write_text(text, encoding="utf-16")
    return read_cluster(path)


def fits(state, gpus):
    wish = bento(resources={"gpu": gpus, "gpuType": "nvidia-l4"})
    return not plan([wish], state, each=True).unplaced


@pytest.mark.parametrize("order", [1, -1])
def test_pods_in_kubectls_output_take_room(tmp_path, order):
    items = [NODE, INVENTORY.manifest(), POD][::order]
    state = read(tmp_path, yaml.safe_dump({"items": items, "kind": "List"}))
    assert (fits(state, 1), fits(state, 2)) == (True, False)


def test_a_placement_in_it_takes_room(tmp_path):
    idle = read(tmp_path, "nodes: [{name: a, gpu: NVIDIA-L4, gpus: '4'}]")
    [placement] = plan([bento("other", resources={"gpu": 3})], idle).placements
    state = read(tmp_path, yaml.safe_dump_all([NODE, INVENTORY.manifest(), placement.manifest()]))
    assert (fits(state, 1), fits(state, 2)) == (True, False)


def test_a_placement_with_no_namespace_can_be_preempted(tmp_path):
    idle = read(tmp_path, "nodes: [{name: a, gpu: NVIDIA-L4, gpus: 4}]")
    stored = plan([bento("other", resources={"gpu": 3})], idle).placements[0].manifest()
    del stored["metadata"]["namespace"]
    high = {"kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}
    state = read(tmp_path, yaml.safe_dump_all([NODE, stored, high]))
    [(_, victim)] = plan([bento(priorityClassName="high", resources={"gpu": 2})], state).preempted
    assert (victim.metadata.namespace, victim.spec.bento) == ("default", "other")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        (yaml.safe_dump(POD), "holds no Node"),
        ("nodes:\n- name: a\n  gpu: nvidia-h100-80bg", "yaml:3: .*did you mean nvidia-h100-80gb"),
    ],
)
def test_a_bad_cluster_names_its_fault(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, text)
