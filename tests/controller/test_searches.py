"""Searches off the decision loop. Each one here ends when the test lets it."""

import queue
import threading
from uuid import uuid4

import pytest

from benchmarks.scale.workloads import hardest_to_decide
from stowage.api.bento import parse_bento
from stowage.controller.searches import Searches, Searching
from stowage.solver.memo import remembered, searching_with
from stowage.solver.task import Task
from tests.builders import LLAMA_8B, manifest

SMALL, LARGE = 100, 10**6


class Loop:
    def __init__(self):
        self.posted, self.due, self.ran = queue.SimpleQueue(), set(), []
        self.searches, self.id = Searches(self.posted.put, self.due.add), uuid4()
        self.may_end = threading.Event()

    def reconcile(self, key, *sizes, search=None):
        """The results of the Bento's searches, or None if one goes on. Keys sort in queue order."""

        def run(step):
            assert not sizes[step] or self.may_end.wait(60)
            self.ran.append((key, step))
            return search() if search else step

        self.due.discard(key)
        try:
            with self.searches.reconciling(key, lambda: (key,)):
                return [
                    remembered((self.id, key, step), lambda n=size: n, lambda n=step: run(n))
                    for step, size in enumerate(sizes)
                ]
        except Searching:
            return None

    def finish(self, bentos):
        """Runs rounds until every Bento has its results."""
        self.may_end.set()
        left = dict(bentos)
        while left:
            if not self.due:
                self.posted.get(timeout=60)()
            self.searches.start_next(self.due.__contains__)
            for key in sorted(self.due):
                if self.reconcile(key, *left[key]) is not None:
                    del left[key]
            self.searches.start_next(self.due.__contains__)


def test_a_slow_search_holds_up_no_quick_one_and_runs_once():
    loop = Loop()
    assert loop.reconcile("slow", LARGE) is None
    assert loop.reconcile("quick", 0, 0) == [0, 1]
    assert loop.reconcile("slow", LARGE) is None
    assert "slow" in loop.searches
    loop.finish({"slow": [LARGE]})
    assert loop.ran == [("quick", 0), ("quick", 1), ("slow", 0)]
    assert "slow" not in loop.searches


def test_a_large_search_does_not_hold_up_a_small_one():
    loop, never = Loop(), threading.Event()
    loop.may_end.set()
    assert loop.reconcile("a", LARGE, search=lambda: never.wait(60)) is None
    if loop.reconcile("b", SMALL) is None:
        loop.finish({"b": [SMALL]})
    assert "a" in loop.searches
    never.set()


def test_bentos_are_searched_whole_in_the_order_of_the_queue():
    loop, bentos = Loop(), {"b": [LARGE] * 3, "d": [LARGE], "c": [LARGE] * 2}
    assert [loop.reconcile(key, *sizes) for key, sizes in bentos.items()] == [None] * 3
    loop.finish(bentos)
    assert "".join(key for key, _ in loop.ran) == "bbbccd"


def test_the_search_of_a_deleted_bento_never_starts():
    loop = Loop()
    for key in "abc":
        loop.reconcile(key, LARGE)
    assert loop.reconcile("b") == []
    loop.finish({"a": [LARGE], "c": [LARGE]})
    assert loop.ran == [("a", 0), ("c", 0)]


def test_an_error_in_a_search_reaches_the_reconcile():
    loop = Loop()
    assert loop.reconcile("a", LARGE, search=lambda: 1 / 0) is None
    loop.may_end.set()
    loop.posted.get(timeout=60)()
    with pytest.raises(ZeroDivisionError):
        loop.reconcile("a", LARGE)
    assert "a" not in loop.searches


@pytest.mark.parametrize(
    ("stated", "gpus", "is_quick"),
    [
        (
            manifest(model=LLAMA_8B, training={"globalBatch": 2048, "sequenceLength": 96}),
            1024,
            True,
        ),
        (hardest_to_decide(2520), 2520, False),
    ],
)
def test_counting_splits_is_left_to_the_loop_only_if_it_is_quick(stated, gpus, is_quick):
    sizes = []
    with searching_with(lambda size, search: (sizes.append(size), search())):
        Task.of(parse_bento(stated).spec).search_size(gpus)
    assert [size == 0 for size in sizes] == [is_quick]
