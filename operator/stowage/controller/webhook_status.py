"""Says in a Bento's status that an admission webhook has cut its reconcile short."""

from msgspec.structs import replace

from stowage.api.bento import Bento
from stowage.api.status import PLACED, READY, BentoStatus, condition
from stowage.kube.client import ApiError
from stowage.lifecycle.revisions import current_revisions
from stowage.lifecycle.roles import serving_replicas
from stowage.lifecycle.status import FINISHED
from stowage.placement.cluster.state import ClusterState
from stowage.placement.search.refusal import Reason

_MAX_MESSAGE_LENGTH = 1024


def is_webhook_error(error: ApiError) -> bool:
    """By the API server's wording. It answers 504 if several webhooks use up its own time limit."""
    wordings = ("failed calling webhook", "admission webhook")
    return error.status == 504 or any(each in str(error) for each in wordings)


def is_placed(bento: Bento, revision: str, cluster: ClusterState) -> bool:
    """Whether every replica has a stored placement. A split server needs one of each role."""
    revisions = current_revisions(bento, revision, cluster)
    stored = (each.spec for each in cluster.placements_of(bento.key) if each.metadata.uid)
    current = {each.replica for each in stored if each.revision in revisions}
    return serving_replicas(current) >= (bento.status.desired_replicas or bento.spec.replicas)


def blocked_status(bento: Bento, error: ApiError, *, placed: bool) -> BentoStatus:
    """`placed` is whether every replica has a placement. Replicas that are ready stay so."""
    status = bento.status
    message = f"The API server refuses a request for it: {error}"[:_MAX_MESSAGE_LENGTH]
    # How an earlier generation ended says nothing about this one.
    current = status.observed_generation == bento.metadata.generation
    conditions = {each.type: each for each in status.conditions if current or each.type == READY}
    ready = conditions.get(READY)
    if current and FINISHED.reason in (each.reason for each in status.conditions):
        return status
    if bento.spec.suspend:
        conditions[PLACED] = condition(PLACED, False, "Suspended", f"It is suspended. {message}")
    elif not placed:
        conditions[PLACED] = condition(PLACED, False, Reason.REJECTED.value, message)
    elif PLACED not in conditions or conditions[PLACED].status != "True":
        conditions[PLACED] = condition(PLACED, True, PLACED, "Every replica is placed.")
    if ready is None or ready.status != "True":
        conditions[READY] = condition(READY, False, "Blocked", message)
    elif placed:
        conditions[READY] = replace(ready, message=f"Its replicas are ready. {message}")
    return replace(status, conditions=(conditions.pop(PLACED), *conditions.values()))
