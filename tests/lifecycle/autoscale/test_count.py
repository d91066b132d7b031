"""The count that `plan` and the controller start with, and how a Bento's scrapes move it."""

import re

import pytest
from msgspec.structs import replace

from stowage.api.status import AutoscaleStatus, BentoStatus
from stowage.lifecycle.autoscale.tracker import Scrape, Tracker
from stowage.lifecycle.autoscale.usage import Reading
from stowage.lifecycle.plan import plan
from stowage.lifecycle.simulator import LiveCluster
from tests.builders import H100, LLAMA_8B, bento, state
from tests.lifecycle.worlds import START, TINY, World, template


def server(traffic=None, fewest=1, most=8, **more):
    return {
        "model": LLAMA_8B,
        "serving": {"traffic": traffic and {"requestsPerSecond": traffic}},
        "autoscale": {"minReplicas": fewest, "maxReplicas": most},
        "resources": {"gpu": 1},
        **more,
    }


def capacities(planned):
    return [each.spec.prediction.max_requests_per_second for each in planned.placements]


@pytest.mark.parametrize(
    ("spec", "replicas"),
    [
        (server(replicas=5), 1),
        (server(fewest=3, replicas=0), 3),
        (server(traffic=0.1, fewest=2), 2),
        (server(traffic=60, suspend=True), 0),
    ],
)
def test_without_need_the_count_is_the_least(spec, replicas):
    planned = plan([bento(**spec)], state(H100))
    assert (len(planned.placements), planned.unplaced) == (replicas, [])


@pytest.mark.parametrize("more", [{}, {"template": template()}])
def test_a_plan_has_the_replicas_that_the_stated_traffic_needs(more):
    found = capacities(plan([bento(**server(traffic=60, **more))], state(H100)))
    assert sum(found[1:]) < 60 <= sum(found)


def test_stated_users_are_counted_too():
    spec = server() | {"serving": {"traffic": {"concurrentRequests": 1000}}}
    placements = plan([bento(**spec)], state(H100)).placements
    most = placements[0].spec.prediction.max_concurrent_requests
    assert (len(placements) - 1) * most < 1000 <= len(placements) * most


def test_a_plan_says_when_only_some_of_them_fit():
    planned = plan([bento(**server(traffic=60))], state({**H100, "gpus": 2}))
    assert "2 of " in planned.unplaced[0][1].message


@pytest.mark.parametrize(
    ("desired", "replaced", "most", "replicas"),
    [(7, 60, 8, 7), (7, 60, 6, 6), (1, 60, 8, 1), (1, 30, 8, None), (1, None, 8, None)],
)
def test_a_plan_keeps_what_was_measured_until_the_traffic_is_restated(
    desired, replaced, most, replicas
):
    new = bento(**server(traffic=60, most=most))
    measured = AutoscaleStatus(replaced_traffic=replaced)
    stored = replace(new, status=BentoStatus(desired_replicas=desired, autoscale=measured))
    planned = plan([new], state(H100), live=LiveCluster([stored]))
    assert len(planned.placements) == (replicas or len(plan([new], state(H100)).placements))


def running(replicas):
    world = World({"model": TINY, "serving": {}, "template": template(), "replicas": replicas})
    world.change(replicas=1, autoscale={"maxReplicas": 8, "scaleDownDelaySeconds": 30})
    return world


def tracked(world):
    read = world.read(1000)
    tracker = Tracker(read.scale)
    tracker.follow(read)
    return tracker


def idle(tracker):
    for time in range(15, 150, 15):
        tracker.accept(dict.fromkeys(tracker.targets, Scrape(time, Reading())), time)
    return tracker.scale.count


def test_replicas_that_run_are_kept_until_they_are_measured():
    world = running(3)
    assert (world.steps(), world.read(10).scale.count) == ([], 3)
    assert idle(tracked(world)) == 1


@pytest.mark.parametrize(("tokens", "load"), [(1e-12, "0"), (1e7, r"[0-9]+,[0-9]{3}")])
def test_a_change_of_the_count_states_the_load_with_no_exponent(tokens, load):
    tracker = tracked(running(3))
    for time in range(15, 150, 15):
        reading = Reading(output_tokens=tokens * time)
        tracker.accept(dict.fromkeys(tracker.targets, Scrape(time, reading)), time)
    assert re.search(f"the load is {load} typical", tracker.news[0])


def test_the_count_does_not_fall_while_a_new_revision_has_never_been_ready():
    world = running(3)
    world.change(template=template("broken"), autoscale=None)
    world.place(0, waiting="ImagePullBackOff")
    world.change(autoscale={"maxReplicas": 8, "scaleDownDelaySeconds": 30})
    tracker = tracked(world)
    assert (len(tracker.targets), idle(tracker)) == (3, 3)


def test_a_start_is_timed_once():
    world = running(1)
    world.set_pod(world.first[0], waiting="ContainerCreating")
    tracker = tracked(world)
    assert tracker.scale.status.start_seconds is None

    def ready_at(seconds):
        read = world.read(1000)
        read.scale = tracker.scale
        for replica in read.replicas:
            (pod,) = replica.gang.pods
            object.__setattr__(pod, "unready_since", START + seconds)
        tracker.follow(read)
        return tracker.scale.status.start_seconds

    for seconds in (200, 900):  # The second time, it was only unready for a moment.
        world.set_pod(world.first[0])
        assert ready_at(seconds) == 200
        world.set_pod(world.first[0], unready_since=START + 800)
        ready_at(800)


def test_an_inference_pool_counts_as_soon_as_it_is_added():
    world = running(2)
    tracker = tracked(world)
    world.change(serving={"inferencePool": {"endpointPicker": {"name": "picker"}}})
    tracker.follow(world.read(1000))
    assert tracker._groups[False].policy.balanced
