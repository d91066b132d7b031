"""An executor that changes only a `ClusterState`, and can undo what it did."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from stowage.api.bento import Bento
from stowage.api.owned import OwnedObject
from stowage.api.placement import BentoPlacement
from stowage.lifecycle.downloads import commit_refusal
from stowage.lifecycle.state import BentoState, Replica
from stowage.placement.cluster.pods import PodInfo
from stowage.placement.cluster.state import ClusterState, Undo, bento_key, key_of
from stowage.placement.scheduler.model_config import hub_reference
from stowage.placement.scheduler.policy import QueuePolicy
from stowage.placement.scheduler.quota import without_pods_of
from stowage.placement.scheduler.request import Admit, Decision, ReplicaRequest, ScaleUp
from stowage.placement.scheduler.reserve import placement_name
from stowage.placement.scheduler.schedule import schedule
from stowage.placement.search.candidate import Candidate
from stowage.placement.search.refusal import Refusal


@dataclass
class Trace:
    """One Bento's run. `suggested` holds a node for each replica, from batch packing."""

    suggested: Sequence[str] = ()
    rank_all: bool = False
    candidates: Sequence[Candidate] = ()
    """Those of the first new replica, the winner first."""
    evicted: list[BentoPlacement] = field(default_factory=list)


class MemoryExecutor:
    """The pods of a deleted placement are gone at once. No new pod is ever created."""

    def __init__(self, cluster: ClusterState, policy: QueuePolicy) -> None:
        self._cluster, self._policy = cluster, policy
        self._undo: ExitStack | None = None
        self.trace = Trace()

    @contextmanager
    def undone(self) -> Iterator[None]:
        outer = self._undo
        try:
            with ExitStack() as self._undo:
                yield
        finally:
            self._undo = outer

    def on_undo(self, undo: Undo) -> None:
        if self._undo:
            self._undo.callback(undo)

    def schedule(self, request: ReplicaRequest) -> Decision:
        trace = self.trace
        prefer = trace.suggested[request.index] if request.index < len(trace.suggested) else ""
        rank_all = trace.rank_all and not trace.candidates
        request = replace(request, prefer=prefer, rank_all=rank_all)
        # An evicted replica that is placed again needs a new name, as in the controller.
        while self._key_for(request) in self._cluster.teams.displaced:
            request = replace(request, attempt=f"{request.attempt}+")
        return schedule(request, self._cluster, self._policy)

    def _key_for(self, request: ReplicaRequest) -> str:
        name = placement_name(request.bento, request.index, request.revision, request.attempt)
        return f"{request.bento.namespace}/{name}"

    def fetch_model(
        self, state: BentoState, request: ReplicaRequest, decision: Decision
    ) -> Refusal | None:
        """A plan shows where a replica goes once its model is there.

        The controller may reach a hub that the plan could not, and then finds a commit.
        """
        return None if hub_reference(state.bento.spec) else commit_refusal(request, decision)

    def create_placement(self, state: BentoState, admit: Admit) -> BentoPlacement:
        key = key_of(admit.placement)
        self._cluster.set_placement(key, admit.placement)
        self.on_undo(lambda: self._cluster.set_placement(key, None))
        self.trace.candidates = self.trace.candidates or admit.candidates
        for displaced in admit.placement.spec.displaces:
            if displaced not in self._cluster.placements:
                self._delete_pods(displaced, state.key)
        return admit.placement

    def request_nodes(self, request: ReplicaRequest, scale_up: ScaleUp) -> Refusal:
        return scale_up.refusal

    def delete_placement(self, placement: BentoPlacement) -> None:
        quotas = self._cluster.quotas
        before = self._cluster.quotas_in(placement.metadata.namespace)
        quotas.update(without_pods_of(placement, self._cluster))
        self.on_undo(lambda: quotas.update(before))
        self._delete_pods(key_of(placement), bento_key(placement))

    def evict(self, state: BentoState, victim: BentoPlacement) -> None:
        self.trace.evicted.append(victim)
        self.delete_placement(victim)

    def save_attempts(self, state: BentoState, then: Callable[[], object] = lambda: None) -> None:
        """The attempts stay in `state`."""
        then()

    def keep_logs(self, bento: Bento, failed: Sequence[Replica]) -> None:
        """A plan has no logs."""

    def adopt(self, bento: Bento, child: OwnedObject) -> None:
        """Owners have no effect on a plan."""

    def delete_child(self, child: OwnedObject) -> None:
        """Its pods are deleted with the placement that displaces them."""

    def delete_pod(self, pod: PodInfo) -> None:
        """Its placement holds its resources, and deletes it in the end."""

    def create_workload(self, state: BentoState, placement: BentoPlacement) -> None:
        """The placement already holds the resources of its pods."""

    def patch_pod(self, state: BentoState, pod: PodInfo, patch: dict[str, Any]) -> None:
        """The placement already holds the resources of its pods."""

    def announce(self, bento: Bento, reason: str, message: str, *, warning: bool) -> None:
        """A plan writes no Events."""

    def _delete_pods(self, owner: str, bento: str) -> None:
        self.on_undo(self._cluster.vacate(owner))
        pods = self._cluster.pods
        deleted = [pod for pod in pods.of(bento) if pod.owner == owner]
        for pod in deleted:
            pods.set(pod.key, None)

        def restore() -> None:
            for pod in deleted:
                pods.set(pod.key, pod)

        self.on_undo(restore)
