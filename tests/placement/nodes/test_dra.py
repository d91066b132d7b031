import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from stowage.api.dra import ResourceClaim, ResourceSlice
from stowage.api.inventory import Gpu, InventorySpec
from stowage.errors import InputError
from stowage.launch.devices import claim_devices
from stowage.lifecycle.node_health import has_lost_gpu, shortfall, slot_problem
from stowage.lifecycle.plan import plan
from stowage.placement.cluster.state import ClusterState, key_of
from stowage.placement.nodes.dra import AllocatedClaim, Slice
from tests.builders import CPU, bento, container, decision, displacing, occupy, state
from tests.devices import DRIVER, device, devices, resource_slice

NODE = "cpu-0"
UUIDS = tuple(f"GPU-{index}" for index in range(4))
PAIRS = InventorySpec(
    gpus=tuple(Gpu(index=index, uuid=uuid) for index, uuid in enumerate(UUIDS)),
    interconnect="nvlink",
    linked_groups=((0, 2), (1, 3)),
)


def publish(cluster, devices, name=NODE, node=NODE, **pool):
    record = msgspec.convert(resource_slice(node, devices, **pool), ResourceSlice)
    cluster.set_slice(name, Slice.of(record))


def claim(cluster, *names, placement=None, node=NODE, **fields):
    results = [{"driver": DRIVER, "pool": node, "device": name, **fields} for name in names]
    labels = {"stowage.dev/placement": placement.metadata.name} if placement else {}
    data = {
        "metadata": {"namespace": "default", "labels": labels},
        "status": {"allocation": {"devices": {"results": results}}},
    }
    cluster.set_device_claim(
        f"{node}/{names[0]}", AllocatedClaim.of(msgspec.convert(data, ResourceClaim))
    )


def place(cluster, gpus, name="model"):
    (placement,) = plan([bento(name, resources={"gpu": gpus})], cluster).placements
    return placement


def free(cluster):
    (wirings,) = cluster.snapshot.pools().values()
    return int(cluster.snapshot.free("nvidia.com/gpu", *wirings.values())[0])


@pytest.fixture
def cluster():
    cluster = state(CPU)
    cluster.set_inventory(NODE, None)
    publish(cluster, devices(UUIDS))
    return cluster


def test_slices_alone_give_capacity_and_cards(cluster):
    spec = place(cluster, 4).spec
    assert (spec.gpu_type, spec.pods[0].devices) == ("nvidia-h100-80gb", UUIDS)
    assert "nvidia.com/gpu" not in spec.pod_requests


def test_a_device_counts_once(cluster):
    placement = place(cluster, 2)
    claim(cluster, "gpu-0", "gpu-1", placement=placement)
    claim(cluster, "gpu-2")
    occupy(cluster, "by-extended-resource", NODE, gpu=1)
    claim(cluster, "gpu-3", adminAccess=True)
    assert free(cluster) == 1
    assert shortfall(cluster, key_of(placement), NODE) is None
    assert place(cluster, 1, "next").spec.pods[0].devices == ("GPU-3",)


def test_claims_may_come_before_slices():
    cluster = state(CPU)
    claim(cluster, "gpu-0")
    publish(cluster, devices(UUIDS))
    assert free(cluster) == 3


def test_only_the_newest_generation_of_nvidias_pool_counts(cluster):
    publish(cluster, devices(UUIDS[:2]), name="newer", generation=2)
    publish(cluster, devices(UUIDS), name="nics", generation=3, driver="nic.example.com")
    assert free(cluster) == 2
    cluster.set_slice("newer", None)
    assert free(cluster) == 4


def test_only_whole_untainted_gpus_are_offered(cluster):
    others = [
        device("tainted", "GPU-t", taints=[{"key": "xid", "effect": "NoSchedule"}]),
        device("shared", "GPU-s", allowMultipleAllocations=True),
        device("nameless", None),
        device("fixed", "MIG-0", type="mig", parent="GPU-0"),
        device("cut", "", type="mig", parent="GPU-1", consumesCounters=[{"counterSet": "gpu-1"}]),
    ]
    publish(cluster, devices(UUIDS) + others)
    assert free(cluster) == 3
    claim(cluster, "cut")
    assert place(cluster, 2).spec.pods[0].devices == UUIDS[2:]


def test_linked_groups_are_kept_whole(cluster):
    cluster.set_inventory(NODE, PAIRS)
    claim(cluster, "gpu-1")
    assert decision(cluster, resources={"gpu": 2}).setup.fabric.linked_gpus == 2
    assert place(cluster, 1, "one").spec.pods[0].devices == ("GPU-3",)
    assert place(cluster, 2, "two").spec.pods[0].devices == ("GPU-0", "GPU-2")


def test_a_linked_pair_beats_a_tighter_node_and_loose_gpus_beat_waiting():
    cluster = state({**CPU, "count": 2})
    for node in ("cpu-0", "cpu-1"):
        cluster.set_inventory(node, PAIRS)
        publish(cluster, devices(UUIDS), name=node, node=node)
    claim(cluster, "gpu-0", "gpu-1")
    assert decision(cluster, resources={"gpu": 2}).nodes == ("cpu-1",)
    claim(cluster, "gpu-0", "gpu-1", "gpu-2", node="cpu-1")
    loose = decision(cluster, resources={"gpu": 2})
    assert (loose.nodes, loose.setup.fabric.linked_gpus) == (("cpu-0",), 1)


def test_shortfall_names_a_device_that_was_taken_or_withdrawn(cluster):
    key = key_of(place(cluster, 2))
    cluster.take_touched()
    claim(cluster, "gpu-1")
    assert cluster.take_touched() == {key}
    assert shortfall(cluster, key, NODE) == "device GPU-1"
    publish(cluster, devices(UUIDS)[1:])
    assert shortfall(cluster, key, NODE) == "device GPU-0"


@pytest.mark.parametrize("how", ["withdrawn", "evicting taint", "fault", "fault without uuid"])
def test_only_the_holder_of_a_lost_gpu_goes(cluster, how):
    keys = [key_of(place(cluster, 1, name)) for name in ("a", "b", "c")]
    first, *rest = devices(UUIDS)
    if how.startswith("fault"):
        lost = Gpu(index=0, uuid="GPU-0" if how == "fault" else None, fault="GPU is lost")
        cluster.set_inventory(NODE, replace(PAIRS, gpus=(lost, *PAIRS.gpus[1:])))
    else:
        tainted = {**first, "taints": [{"effect": "NoExecute"}]}
        publish(cluster, rest if how == "withdrawn" else [tainted, *rest])
    assert [has_lost_gpu(cluster, key, NODE) for key in keys] == [True, False, False]
    cluster.vacate(keys[0])
    assert place(cluster, 1, "again").spec.pods[0].devices == ("GPU-3",)


def test_a_restarting_driver_loses_no_gpu(cluster):
    key = key_of(place(cluster, 4))
    cluster.set_slice(NODE, None)
    assert not has_lost_gpu(cluster, key, NODE)
    publish(cluster, devices(UUIDS[:2]), slices=2)
    assert not has_lost_gpu(cluster, key, NODE)


def test_vacating_frees_devices_until_it_is_undone(cluster):
    placement = place(cluster, 2)
    claim(cluster, "gpu-0", "gpu-1", placement=placement)
    undo = cluster.vacate(key_of(placement))
    assert free(cluster) == 4
    undo()
    cluster.set_placement(key_of(placement), None)
    assert free(cluster) == 2


def test_the_claim_replaces_the_templates_gpu_request(cluster):
    placement = place(cluster, 2)
    pod = {"containers": [container(gpu=2)], "resourceClaims": [{"name": "nic"}]}
    (template,) = claim_devices(placement, pod)
    ours = {"name": "stowage-gpus", "resourceClaimTemplateName": template["metadata"]["name"]}
    assert pod["resourceClaims"] == [{"name": "nic"}, ours]
    resources = pod["containers"][0]["resources"]
    assert (resources["limits"], resources["claims"]) == ({}, [{"name": "stowage-gpus"}])
    with pytest.raises(InputError, match="stowage-gpus"):
        claim_devices(placement, pod)


def test_a_displaced_tenants_lingering_claims_do_not_cost_its_successor_the_slot(cluster):
    victim = place(cluster, 4, "victim")
    cluster.set_placement(key_of(victim), None)
    successor = place(cluster, 4)
    claim(cluster, "gpu-0", placement=victim)
    assert "device GPU-0" in slot_problem(successor, NODE, None, cluster)
    assert slot_problem(displacing(successor, key_of(victim)), NODE, None, cluster) == ""
    assert shortfall(cluster, key_of(successor), NODE) == "device GPU-0"


@pytest.mark.parametrize("preemptor", ["a", "z"])
def test_a_victim_keeps_its_devices_until_it_is_evicted(cluster, preemptor):
    """Both were placed in one second, so their names decide which counts as the older."""
    victim = place(cluster, 4, "victim")
    cluster.set_placement(key_of(victim), None)
    new = displacing(place(cluster, 4, preemptor), key_of(victim))
    for each in (victim, new):
        cluster.set_placement(key_of(each), each)
    assert [slot_problem(each, NODE, None, cluster) for each in (victim, new)] == ["", ""]


@given(st.permutations(range(5)), st.integers(0, 5))
def test_loading_in_bulk_gives_the_same_snapshot_in_any_order(order, first_part):
    reference = state(CPU)
    node = reference.snapshot.host(NODE).node
    steps = [
        lambda cluster: cluster.set_node(NODE, node),
        lambda cluster: cluster.set_inventory(NODE, PAIRS),
        lambda cluster: publish(cluster, devices(UUIDS)),
        lambda cluster: claim(cluster, "gpu-0"),
        lambda cluster: occupy(cluster, "foreign", NODE, cpu=3),
    ]
    for step in steps:
        step(reference)
    loaded = ClusterState()
    for part in (order[:first_part], order[first_part:]):
        with loaded.loading():
            for index in part:
                steps[index](loaded)
    assert loaded.snapshot.host(NODE) == reference.snapshot.host(NODE)
    assert loaded.snapshot.usage(NODE) == reference.snapshot.usage(NODE)
    assert free(loaded) == 3
