"""What must be true of the cluster. Each check yields a sentence for each breach."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import combinations, compress


def double_bookings(view):
    """True at every moment. A replica may overlap only those that it is about to evict."""
    displaced = {name for replica in view.replicas for name in replica.displaces}
    staying = tuple(replica for replica in view.replicas if replica.name not in displaced)
    for node, free in replace(view, replicas=staying, pods=()).free().items():
        if free < 0:
            yield f"placements book {-free} more GPUs than {node} has"


def live_copies(pods):
    """True at every moment. A pod may write checkpoints from its binding until it has ended."""
    attempts = defaultdict(list)
    for pod in pods:
        if pod.trains and pod.node and pod.phase not in ("Succeeded", "Failed"):
            attempts[pod.bento, pod.index].append((pod.placement, pod.node))
    for (bento, _), slots in attempts.items():
        if len({placement for placement, _ in slots}) > 1 or len(set(slots)) < len(slots):
            yield f"{bento} has two live copies: {sorted(slots)}"


def overfull_nodes(view):
    """A foreign pod may take reserved room, and the reservation must then give way."""
    for node, free in view.free().items():
        if free < 0:
            yield f"placements and pods take {-free} more GPUs than {node} has"


def partial_gangs(view):
    for replica in view.replicas:
        bento = view.bentos.get(replica.bento)
        running = sorted(pod.node for pod in view.pods_of(replica) if pod.running)
        if bento and bento.runs_pods and running != sorted(replica.nodes):
            yield f"{replica.name} is placed on {replica.nodes} and runs on {running}"


def unreachable(view):
    for replica in view.replicas:
        bento = view.bentos.get(replica.bento)
        if bento and bento.serves and sum(pod.in_service for pod in view.pods_of(replica)) != 1:
            yield f"{replica.name} does not have one leader in its Service"


def unprotected(view):
    """The API server refuses every eviction of a pod under two budgets."""
    budgets = Counter(each.bento for each in view.budgets)
    for name, bento in view.bentos.items():
        needed = bento.serves and bento.replicas > 1 and bool(view.running(name))
        if not needed <= budgets[name] <= 1:
            yield f"{name} is under {budgets[name]} disruption budgets"


def moves(before, after, excused):
    """`excused` names the replicas that the churn harmed, or that were rightly preempted."""
    names = {replica.name for replica in after.replicas}
    for replica in before.replicas:
        if replica.name in excused or not _is_wanted(replica, after):
            continue
        if replica.name not in names:
            yield f"{replica.name} was healthy and has lost its place"
        elif not _running(replica, before) <= _running(replica, after):
            yield f"{replica.name} was healthy and has lost a pod"


def preempted(before, after, preemptors):
    """The replicas that one of strictly higher priority names as its victims."""
    priority = {name: bento.priority for name, bento in (before.bentos | after.bentos).items()}
    return {
        victim.name
        for victim in before.replicas
        for replica in preemptors
        if victim.name in replica.displaces
        and priority.get(replica.bento, 0) > priority[victim.bento]
    }


def leaks(view):
    copies = Counter((replica.bento, replica.index) for replica in view.replicas)
    for replica in view.replicas:
        if not _is_wanted(replica, view):
            yield f"no Bento wants {replica.name}"
        elif copies[replica.bento, replica.index] > 1:
            yield f"{replica.name} is one of several placements of one replica"
        elif not set(replica.nodes) <= view.gpus.keys():
            yield f"{replica.name} reserves a node that is gone"
    names = {replica.name for replica in view.replicas}
    for pod in view.pods:
        if pod.placement and pod.placement not in names and not _may_stay(pod, view):
            yield f"pod {pod.name} has outlived its placement"


def needless_waits(view):
    """Holds are not in the API, so a Bento must be placed if it fits wherever they may lie."""
    placed = Counter(replica.bento for replica in view.replicas)
    waiting = {name: each for name, each in view.bentos.items() if placed[name] < each.replicas}
    open_nodes = {node: gpus for node, gpus in view.free().items() if node not in view.cordoned}
    free = tuple(open_nodes.values())
    for name, bento in waiting.items():
        outcomes = {free}
        for other_name, other in waiting.items():
            if other_name != name and _queue_order(other) <= _queue_order(bento):
                outcomes = {left for room in outcomes for left in _held(room, other)} or outcomes
        usable = [_may_use(bento, node, view) for node in open_nodes]
        if all(_fits(bento, compress(room, usable)) for room in outcomes):
            yield f"{name} waits, though it fits outside all room held for earlier Bentos"


def unasked_parts(view):
    for replica in view.replicas:
        bento = view.bentos.get(replica.bento)
        if bento and not bento.shares and view.divided.intersection(replica.nodes):
            yield f"{replica.name} has a part of a GPU, and did not ask for one"


def unanswered(view):
    return (f"{name} has no current status" for name, each in view.bentos.items() if not each.seen)


def unsettled(view):
    """All that may be wrong for a while, but not for good."""
    checks = (
        overfull_nodes,
        partial_gangs,
        unreachable,
        unprotected,
        leaks,
        needless_waits,
        unasked_parts,
        unanswered,
    )
    return [breach for check in checks for breach in check(view)]


def _running(replica, view):
    return {pod.uid for pod in view.pods_of(replica) if pod.running}


def _may_stay(pod, view):
    """A finished run keeps its pods. A gated pod keeps a waiting replica in a budget's count."""
    bento = view.bentos.get(pod.bento)
    if bento is None or not pod.owned:
        return False
    if pod.phase == "Succeeded":
        return bento.trains and not bento.replicas
    placed = any((each.bento, each.index) == (pod.bento, pod.index) for each in view.replicas)
    budgeted = any(each.bento == pod.bento for each in view.budgets)
    return pod.gated and budgeted and pod.index < bento.replicas and not placed


def _is_wanted(replica, view):
    return replica.bento in view.bentos and replica.index < view.bentos[replica.bento].replicas


def _queue_order(bento):
    return -bento.priority, bento.created


def _may_use(bento, node, view):
    """A node without a type counts as usable, so that a lost label cannot excuse every wait."""
    types = {bento.kept_type, view.gpu_types.get(node, "")} - {""}
    return len(types) <= 1 and (bento.shares or node not in view.divided)


def _fits(bento, room):
    return sum(gpus >= bento.gpus_per_pod for gpus in room) >= bento.pods


def _held(room, bento):
    for nodes in combinations(range(len(room)), bento.pods):
        yield tuple(
            max(gpus - bento.gpus_per_pod * (node in nodes), 0) for node, gpus in enumerate(room)
        )
