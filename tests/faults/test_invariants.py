from dataclasses import replace
from random import Random

import pytest

from tests.faults import invariants
from tests.faults.faults import FAULTS
from tests.faults.harness import schedule
from tests.faults.view import Bento, Budget, Pod, Replica, View

GANG = Replica("gang-a", "gang", 0, ("a", "b"), 2)
PODS = (
    Pod("p0", "u0", "a", 2, "gang-a", bento="gang"),
    Pod("p1", "u1", "b", 2, "gang-a", bento="gang", in_service=False),
)
HEALTHY = View({"a": 4, "b": 4}, {"gang": Bento(1, 2, 2, created="1")}, (GANG,), PODS)


def with_bentos(*replicas, **bentos):
    return replace(HEALTHY, bentos=HEALTHY.bentos | bentos, replicas=(GANG, *replicas))


def test_a_healthy_cluster_passes():
    assert invariants.unsettled(HEALTHY) == []
    assert not [*invariants.double_bookings(HEALTHY), *invariants.moves(HEALTHY, HEALTHY, ())]


def test_only_a_victim_may_be_overlapped():
    rival = Replica("rival-a", "rival", 0, ("a",), 3)
    (breach,) = invariants.double_bookings(with_bentos(rival))
    assert breach == "placements book 1 more GPUs than a has"
    assert not list(invariants.double_bookings(with_bentos(replace(rival, displaces=("gang-a",)))))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"pods": (*PODS, Pod("foreign", "u2", "a", 3))}, "take 1 more GPUs than a has"),
        ({"pods": PODS[:1]}, "runs on ['a']"),
        ({"pods": (PODS[0], replace(PODS[1], running=False))}, "runs on ['a']"),
        ({"pods": (PODS[0], replace(PODS[1], node="a"))}, "runs on ['a', 'a']"),
        ({"bentos": {}}, "no Bento wants gang-a"),
        ({"bentos": {"gang": Bento(0, 2, 2)}}, "no Bento wants gang-a"),
        ({"replicas": (GANG, replace(GANG, name="gang-b"))}, "one of several placements"),
        ({"divided": frozenset("a")}, "did not ask for one"),
        ({"gpus": {"a": 4}}, "reserves a node that is gone"),
        ({"replicas": ()}, "p0 has outlived its placement"),
        ({"replicas": (), "pods": ()}, "gang waits"),
        ({"bentos": {"gang": Bento(1, 2, 2, seen=False)}}, "no current status"),
        ({"pods": (replace(PODS[0], in_service=False), PODS[1])}, "one leader in its Service"),
        ({"bentos": {"gang": Bento(2, 2, 2)}}, "under 0 disruption budgets"),
        ({"budgets": (Budget("gang"), Budget("gang", default=True))}, "under 2 disruption budgets"),
    ],
)
def test_each_breach_is_found(change, words):
    assert words in "\n".join(invariants.unsettled(replace(HEALTHY, **change)))


@pytest.mark.parametrize(
    "change",
    [
        {"replicas": (replace(GANG, name="gang-b"),)},
        {"pods": (PODS[0], replace(PODS[1], uid="new"))},
    ],
)
def test_a_move_needs_an_excuse(change):
    after = replace(HEALTHY, **change)
    assert len(list(invariants.moves(HEALTHY, after, ()))) == 1
    assert not list(invariants.moves(HEALTHY, after, {"gang-a"}))


KEPT = Pod("kept", "u2", "", 2, "gang-old", running=False, bento="gang", index=1, gated=True)


@pytest.mark.parametrize(
    ("pod", "change", "stays"),
    [
        ({}, {}, True),
        ({"gated": False}, {}, False),
        ({"owned": False}, {}, False),
        ({"index": 0}, {}, False),
        ({"index": 2}, {}, False),
        ({}, {"budgets": ()}, False),
        ({"phase": "Succeeded"}, {"bentos": {"gang": Bento(0, 2, 2, trains=True)}}, True),
        ({"phase": "Succeeded"}, {"bentos": {"gang": Bento(1, 2, 2, trains=True)}}, False),
    ],
)
def test_a_pod_outlives_its_placement_only_for_a_budget_or_its_logs(pod, change, stays):
    view = replace(with_bentos(gang=Bento(2, 2, 2)), budgets=(Budget("gang"),))
    view = replace(view, pods=(*PODS, replace(KEPT, **pod)), **change)
    assert ("pod kept has outlived its placement" not in invariants.leaks(view)) == stays


@pytest.mark.parametrize(
    ("other", "twice"),
    [
        ({}, True),
        ({"running": False, "deleted": True}, True),
        ({"phase": "Pending"}, True),
        ({"placement": "gang-a", "node": "a"}, True),
        ({"placement": "gang-a"}, False),
        ({"phase": "Pending", "node": ""}, False),
        ({"phase": "Failed"}, False),
        ({"index": 1}, False),
        ({"bento": "other"}, False),
    ],
)
def test_a_training_run_has_one_live_copy(other, twice):
    first = replace(PODS[0], trains=True)
    second = replace(first, **{"placement": "gang-b", "node": "b"} | other)
    assert len(list(invariants.live_copies([first, second]))) == twice


@pytest.mark.parametrize(("priority", "victims"), [(0, set()), (1, {"gang-a"})])
def test_only_a_higher_priority_excuses_an_eviction(priority, victims):
    rival = Replica("rival-a", "rival", 0, ("a",), 4, displaces=("gang-a",))
    after = with_bentos(rival, rival=Bento(1, 1, 4, priority=priority))
    assert invariants.preempted(HEALTHY, after, [rival]) == victims


@pytest.mark.parametrize(
    ("large", "may_wait"),
    [
        (Bento(1, 2, 4, created="2"), True),
        (Bento(1, 2, 4, created="4", priority=1), True),
        (Bento(1, 2, 4, created="4"), False),
        (Bento(1, 1, 4, created="2"), False),
        (Bento(1, 3, 4, created="2"), False),
    ],
)
def test_a_bento_may_wait_only_for_room_that_an_earlier_one_holds(large, may_wait):
    view = with_bentos(large=large, small=Bento(1, 1, 2, created="3"))
    assert len(list(invariants.needless_waits(view))) == (0 if may_wait else 1)


@pytest.mark.parametrize(("kept_type", "may_wait"), [("", False), ("l4", False), ("a30", True)])
def test_a_run_may_wait_for_the_gpu_type_that_it_began_on(kept_type, may_wait):
    view = with_bentos(run=Bento(1, 1, 2, trains=True, kept_type=kept_type))
    view = replace(view, gpu_types={"a": "l4", "b": "l4"})
    assert len(list(invariants.needless_waits(view))) == (0 if may_wait else 1)


def test_a_long_schedule_is_seeded_and_has_ten_of_each_fault():
    names = schedule(500, Random(1), 10)
    assert names == schedule(500, Random(1), 10) != schedule(500, Random(2), 10)
    assert len(names) == 500
    assert min(map(names.count, FAULTS)) == 10
