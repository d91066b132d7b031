"""Whether a placement's nodes are still good."""

import math
from collections import Counter

from stowage.api import keys
from stowage.api.node import NodeCondition
from stowage.api.placement import BentoPlacement
from stowage.lifecycle.timeouts import Timeouts
from stowage.placement.cluster.pods import NOT_READY_TAINT, UNREACHABLE_TAINT, PodInfo
from stowage.placement.cluster.state import ClusterState, key_of
from stowage.placement.nodes.gpu_capacity import is_lost
from stowage.placement.nodes.node_info import requestable
from stowage.placement.request.node_filters import Constraints, Verdict
from stowage.placement.search.refusal import VERDICT_WORDS

_GRACE_SECONDS = 15
# Admission gives this to every pod that states no toleration of its own.
_DEFAULT_TOLERATION_SECONDS = 300
_LOST_SHARE = 0.55
_FEWEST_LOST_NODES = 3


def slot_problem(
    placement: BentoPlacement, node: str, constraints: Constraints | None, cluster: ClusterState
) -> str:
    """Why the node would not take the placement's pod now, or "" if it would.

    `constraints` is None if they are not known, as for an earlier revision.
    """
    host = cluster.snapshot.host(node)
    if host is None:
        return f"node {node} is gone"
    if (
        constraints
        and (verdict := constraints.judge(host.node, host.pool.resource)) != Verdict.PASSES
    ):
        return f"node {node} is now {VERDICT_WORDS[verdict]}"
    # A placeholder may have been bound here just before it was deleted.
    leaving = cluster.pods.deleted_owners.keys() & {
        pod.owner or "" for pod in cluster.node_usage(node).owned.values()
    }
    with cluster.without(*leaving | _overlapping(placement, node, cluster)):
        resource = shortfall(cluster, key_of(placement), node)
    if resource:
        return f"node {node} no longer has the {resource} that was reserved"
    return ""


def node_problem(placement: BentoPlacement, node: str, cluster: ClusterState) -> str:
    """Why the pod that runs on the node cannot be healthy, or "" if it may be.

    Cordons and taints do not count: if they are meant to move the pod, it will be evicted.
    """
    host = cluster.snapshot.host(node)
    if host is None or not host.node.ready:
        return lost_node(node, cluster)
    # A device plugin that restarts offers nothing for a while, though the GPUs are fine.
    plugin_is_down = not host.pool.devices and not (
        host.lost_gpus or placement.spec.pods[0].devices
    )
    if not plugin_is_down and has_lost_gpu(cluster, key_of(placement), node):
        return f"node {node} has lost a GPU"
    return ""


def lost_node(node: str, cluster: ClusterState) -> str:
    host = cluster.snapshot.host(node)
    if host is None:
        return f"node {node} is gone"
    return "" if host.node.ready else f"node {node} is not ready"


def is_outage(cluster: ClusterState) -> bool:
    """Whether so many nodes are not ready that the control plane is the likelier fault.

    The thresholds are those at which Kubernetes' node controller stops evicting pods.
    """
    snapshot = cluster.snapshot
    lost = snapshot.remember("lost nodes", lambda: sum(not each.node.ready for each in snapshot))
    most = lost >= _FEWEST_LOST_NODES and lost >= _LOST_SHARE * len(snapshot)
    return most or 0 < lost == len(snapshot)


def grace_seconds(pod: PodInfo, cluster: ClusterState, timeouts: Timeouts) -> float:
    """How long the pod is left on its node, which has a `node_problem`."""
    host, stated = cluster.snapshot.host(pod.node), timeouts.node_grace_seconds
    # A pod that has not started loses nothing by moving.
    if host is None or host.node.ready or pod.phase == "Pending":
        return _GRACE_SECONDS if stated is None else stated
    reports = NodeCondition(type="Ready", status="False") in host.node.status.conditions
    taint = NOT_READY_TAINT if reports else UNREACHABLE_TAINT
    matching = (each for each in pod.tolerations if each.key in ("", taint))
    seconds = next((each.toleration_seconds for each in matching), _DEFAULT_TOLERATION_SECONDS)
    if seconds == _DEFAULT_TOLERATION_SECONDS and stated is not None:
        return stated
    return math.inf if seconds is None else seconds


def shortfall(cluster: ClusterState, key: str, node: str) -> str | None:
    """A resource or a device for which the placement's slot on the node has no room any more.

    Bound pods come first, then the empty slots from the oldest to the newest.
    """
    host, on_node = cluster.snapshot.host(node), cluster.node_usage(node)
    if uuid := _missing_device(cluster, key, node):
        return f"device {uuid}"
    used, allocatable = on_node.usage(cluster.accounts(node)), requestable(host)
    short = [name for name in on_node.slots[key] if used[name] > allocatable.get(name, 0)]
    for other, request in on_node.slots.items() if short else ():
        newer = _seniority(cluster, other) > _seniority(cluster, key)
        if newer and not cluster.is_filled(other, node):
            used.subtract(request)
    return next((name for name in short if used[name] > allocatable.get(name, 0)), None)


def has_lost_gpu(cluster: ClusterState, key: str, node: str) -> bool:
    """Whether the node's bound pods hold more GPUs than it has, and this placement must go.

    DRA says whose GPU was lost. A device plugin does not, so the newest placements go first.
    """
    host, on_node = cluster.snapshot.host(node), cluster.node_usage(node)
    part = cluster.placements[key].spec.part
    if planned := on_node.devices.get(key):
        inventory = cluster.inventory(node)
        cards = [cluster.devices.parent_of(node, uuid) if part else uuid for uuid in planned]
        return any(is_lost(uuid, inventory) for uuid in cards if uuid) or any(
            cluster.devices.has_withdrawn(node, uuid) for uuid in planned
        )
    staying = Counter(on_node.unowned)
    for pod in on_node.owned.values():
        if pod.owner not in on_node.slots or cluster.age(pod.owner or "") <= cluster.age(key):
            staying.update(pod.request)
    allocatable = requestable(host)
    if part:  # Parts also vanish while the plugin restarts, so the driver must report the loss.
        return bool(host and host.lost_gpus) and staying[part.resource] > allocatable.get(
            part.account, 0
        )
    held = (name for name in keys.GPU_RESOURCES.values() if name in on_node.slots[key])
    return any(staying[name] > allocatable.get(name, 0) for name in held)


def _overlapping(placement: BentoPlacement, node: str, cluster: ClusterState) -> set[str]:
    """The placements that must not count against this one, since a displacement is under way.

    They are its own victims, those that displace it, and the victims of other slots before its own.
    Creation times have whole seconds, so they cannot show that a victim came first.
    """
    key, found = key_of(placement), set(placement.spec.displaces)
    for other in cluster.node_usage(node).slots:
        victims = cluster.placements[other].spec.displaces
        if key in victims:
            found.add(other)
        elif _seniority(cluster, other) < _seniority(cluster, key):
            found.update(victims)
    return found - {key}


def _seniority(cluster: ClusterState, key: str) -> tuple[bool, tuple[str, str]]:
    """One that displaces others overlaps with them, which must not cost its neighbours."""
    return bool(cluster.placements[key].spec.displaces), cluster.age(key)


def _missing_device(cluster: ClusterState, key: str, node: str) -> str | None:
    host, reserved = cluster.snapshot.host(node), cluster.node_usage(node).devices
    if key not in reserved:
        return None
    older = (uuids for other, uuids in reserved.items() if cluster.age(other) < cluster.age(key))
    taken = cluster.devices.held(node, but_for=key).union(*older)
    groups = (*host.groups, *(each.uuids for each in host.parts)) if host else ()
    free = set().union(*groups) - taken
    return next((uuid for uuid in reserved[key] if uuid not in free), None)
