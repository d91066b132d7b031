import pytest
from msgspec.structs import replace

from stowage.api.status import BentoStatus, condition
from stowage.controller.webhook_status import blocked_status, is_placed
from stowage.kube.client import ApiError
from stowage.lifecycle.plan import plan
from stowage.lifecycle.status import FINISHED
from stowage.placement.cluster.state import key_of
from tests.builders import H100, bento, state

ERROR = ApiError(500, 'failed calling webhook "policy.example.com"')
RUNNING = (condition("Placed", True, "Placed", ""), condition("Ready", True, "Ready", ""))


@pytest.mark.parametrize(
    ("before", "placed", "after"),
    [
        ((), False, ["Rejected", "Blocked"]),
        ((), True, ["Placed", "Blocked"]),
        (RUNNING, False, ["Rejected", "Ready"]),
        (RUNNING, True, ["Placed", "Ready"]),
    ],
)
def test_it_names_the_webhook_and_ready_replicas_stay_ready(before, placed, after):
    subject = replace(bento(), status=BentoStatus(conditions=before))
    conditions = blocked_status(subject, ERROR, placed=placed).conditions
    assert [each.reason for each in conditions] == after
    assert any("policy.example.com" in each.message for each in conditions)


def test_a_bento_that_has_ended_keeps_its_status():
    ended = (FINISHED, condition("Complete", True, "Succeeded", ""))
    subject = replace(bento(), status=BentoStatus(conditions=ended))
    assert blocked_status(subject, ERROR, placed=False) == subject.status


def test_a_suspended_bento_is_not_called_rejected():
    placed, _ = blocked_status(bento(suspend=True), ERROR, placed=False).conditions
    assert placed.reason == "Suspended"
    assert "policy.example.com" in placed.message


def with_stored_replicas(subject, replicas):
    cluster = state(H100)
    first = plan([subject], state(H100)).placements[0]
    for replica in replicas:
        metadata = replace(first.metadata, name=f"model-{replica}", uid=str(replica))
        stored = replace(first, metadata=metadata, spec=replace(first.spec, replica=replica))
        cluster.set_placement(key_of(stored), stored)
    return cluster


@pytest.mark.parametrize(
    ("replicas", "placed"),
    [
        ([0], False),
        ([0, 1], True),
        ([10000, 20000, 30000], False),
        ([10000, 10001, 20000], False),
        ([10000, 10001, 20000, 30000], True),
    ],
)
def test_prefill_replicas_and_routers_do_not_count_as_decode_replicas(replicas, placed):
    subject = bento(replicas=2)
    cluster = with_stored_replicas(subject, replicas)
    assert is_placed(subject, subject.spec.revision(), cluster) is placed


@pytest.mark.parametrize(
    ("change", "placed"),
    [({"priorityClassName": "high"}, True), ({"resources": {"gpu": 1}}, False)],
)
def test_replicas_stay_placed_after_a_change_that_replaces_none(change, placed):
    cluster, changed = with_stored_replicas(bento(), [0]), bento(**change)
    assert is_placed(changed, changed.spec.revision(), cluster) is placed
