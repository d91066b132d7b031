import numpy as np
import pytest

from stowage.lifecycle.node_health import slot_problem
from stowage.lifecycle.plan import plan
from stowage.placement.cluster.nomination import Nomination, QueueEntry
from stowage.placement.cluster.state import key_of
from tests.builders import L4, bento, displacing, occupy, state

GPU = "nvidia.com/gpu"


def reserve(cluster, name, gpus):
    return plan([bento(name, resources={"gpu": gpus})], cluster).placements[0]


def test_a_pod_in_its_slot_counts_once():
    cluster = state(L4)
    labels = {"stowage.dev/placement": reserve(cluster, "a", 2).metadata.name}
    occupy(cluster, "first", "l4-0", gpu=2, labels=labels)
    assert cluster.snapshot.usage("l4-0") == {GPU: 2, "pods": 1}
    occupy(cluster, "second", "l4-0", gpu=2, labels=labels)
    assert cluster.snapshot.usage("l4-0") == {GPU: 4, "pods": 2}


def test_a_pod_that_outlives_its_placement_still_counts():
    cluster = state(L4)
    placement = reserve(cluster, "a", 2)
    occupy(cluster, "p", "l4-0", gpu=2, labels={"stowage.dev/placement": placement.metadata.name})
    cluster.set_placement(key_of(placement), None)
    assert cluster.snapshot.usage("l4-0")[GPU] == 2


def test_a_foreign_pod_displaces_only_the_reservation_that_no_longer_fits():
    cluster = state(L4)
    first, second = reserve(cluster, "a", 2), reserve(cluster, "b", 2)
    occupy(cluster, "foreign", "l4-0", gpu=1)
    assert slot_problem(first, "l4-0", None, cluster) == ""
    assert GPU in slot_problem(second, "l4-0", None, cluster)


@pytest.mark.parametrize(("foreign", "keeping"), [(0, "ab"), (1, "a")])
def test_a_neighbour_and_its_victim_do_not_both_count_against_a_slot(foreign, keeping):
    """Both were placed in one second, so their names decide which counts as the older."""
    cluster = state(L4)
    victim = reserve(cluster, "victim", 2)
    for name, displaced in (("b", "default/b-earlier"), ("a", key_of(victim))):
        new = displacing(reserve(state(L4), name, 2), displaced)
        cluster.set_placement(key_of(new), new)
    occupy(cluster, "foreign", "l4-0", gpu=foreign)
    for name in "ab":
        (placement,) = cluster.placements_of(f"default/{name}")
        assert (slot_problem(placement, "l4-0", None, cluster) == "") is (name in keeping)


@pytest.mark.parametrize("preemptor", ["a", "z"])
@pytest.mark.parametrize("earlier", [(), ("default/gone",)])
@pytest.mark.parametrize("foreign", [0, 1])
def test_a_victim_keeps_its_slot_until_it_is_evicted(preemptor, earlier, foreign):
    """Both were placed in one second, and the victim may itself have displaced another."""
    cluster, victim = state(L4), reserve(state(L4), "victim", 4)
    new = reserve(state(L4), preemptor, 4)
    for each in (displacing(victim, *earlier), displacing(new, key_of(victim))):
        cluster.set_placement(key_of(each), each)
    occupy(cluster, "foreign", "l4-0", gpu=foreign)
    for each in list(cluster.placements.values()):
        assert bool(slot_problem(each, "l4-0", None, cluster)) is bool(foreign)


def test_a_placement_that_was_edited_to_displace_itself_keeps_its_slot():
    cluster = state(L4)
    placement = reserve(cluster, "a", 4)
    edited = displacing(placement, key_of(placement))
    cluster.set_placement(key_of(edited), edited)
    assert slot_problem(edited, "l4-0", None, cluster) == ""


def test_usage_waits_for_a_node_that_comes_back():
    cluster = state(L4)
    node = cluster.snapshot.host("l4-0").node
    occupy(cluster, "foreign", "l4-0", gpu=4)
    cluster.set_node("l4-0", None)
    cluster.set_node("l4-0", node)
    assert plan([bento(resources={"gpu": 1})], cluster).unplaced


def room(cluster):
    snapshot, rows = cluster.snapshot, np.arange(4)
    (pool,) = snapshot.pools()
    reads = (snapshot.free, snapshot.held_amounts)
    return (
        [read(name, rows).tolist() for read in reads for name in (GPU, "cpu", "other")],
        [snapshot.held(f"l4-{row}") for row in rows],
        [snapshot.unused_gpus(pool, with_held=each) for each in (False, True)],
        dict(cluster.nominations),
    )


def with_nominations(keys):
    cluster = state({**L4, "count": 4})
    occupy(cluster, "busy", "l4-1", gpu=3)
    for key in keys:
        nodes = {"a": ("l4-0", "l4-1"), "b": ("l4-1", "l4-2"), "c": ("l4-2", "gone")}[key]
        request = {GPU: 2, "cpu": 1000, "other": 1}
        cluster.set_nomination(key, Nomination(QueueEntry(key, 0, "", 0), nodes, request))
    return cluster


@pytest.mark.parametrize("removed", ["", "b", "ab", "bc", "abc"])
def test_leaving_out_nominations_is_like_never_having_had_them(removed):
    cluster, others = with_nominations("abc"), with_nominations(set("abc") - set(removed))
    before, epoch = room(cluster), cluster.snapshot.room_epoch
    with cluster.without_nominations(list(removed)):
        assert room(cluster) == room(others)
        placement = reserve(with_nominations(""), "what-if", 1)
        with cluster.including(placement), others.including(placement):
            assert room(cluster) == room(others)
    assert (room(cluster), cluster.snapshot.room_epoch) == (before, epoch)
