"""Runs the lifecycle's actions as API calls."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from stowage.api.bento import Bento
from stowage.api.owned import OwnedObject
from stowage.api.placement import BentoPlacement
from stowage.api.policy import Quota
from stowage.api.roles import position_of, replica_title
from stowage.api.status import PLACED
from stowage.cache.bentos import BentoCache
from stowage.controller.actions.crash_logs import CrashLogs
from stowage.controller.actions.downloads import DownloadWriter
from stowage.controller.actions.placeholders import Placeholders
from stowage.controller.actions.placements import PlacementWriter
from stowage.controller.actions.saved_state import SavedState
from stowage.controller.actions.status import StatusWriter
from stowage.controller.actions.workloads import WorkloadWriter, reporting_create_error
from stowage.controller.batch import Batch
from stowage.controller.dispatcher import followed_by
from stowage.controller.metrics import DECISION_SECONDS
from stowage.kube.client import ApiError, Client
from stowage.kube.kinds import QUOTAS
from stowage.kube.watch import Source, decoder, list_all
from stowage.lifecycle.state import BentoState, Replica
from stowage.lifecycle.status import summarise
from stowage.placement.cluster.pods import PodInfo
from stowage.placement.cluster.state import ClusterState, bento_key
from stowage.placement.scheduler.policy import QueuePolicy
from stowage.placement.scheduler.request import Admit, Decision, ReplicaRequest, ScaleUp
from stowage.placement.scheduler.schedule import schedule
from stowage.placement.search.refusal import Reason, Refusal

# Hundreds of Events for one Bento's start would hide the others. Kubernetes' own controllers stop
# at this many too.
_ANNOUNCED_REPLICAS = 25


@dataclass(frozen=True, kw_only=True)
class ApiExecutor:
    client: Client
    cluster: ClusterState
    policy: QueuePolicy
    bentos: BentoCache
    batch: Batch
    placements: PlacementWriter
    placeholders: Placeholders
    workloads: WorkloadWriter
    downloads: DownloadWriter
    saved: SavedState
    status: StatusWriter
    crash_logs: CrashLogs | None = None

    def schedule(self, request: ReplicaRequest) -> Decision:
        namespace = request.bento.namespace
        request = replace(
            request,
            attempt=secrets.token_hex(8),
            prefer=self.batch.node_for(request.entry.key, request.index),
            timed_out_pools=self.placeholders.timed_out_pools(request),
        )
        # A quota counts a pod before the pod exists, so a fresh one covers every pod seen so far.
        fresh = None
        if not request.group and self.cluster.quotas_in(namespace):
            fresh = list_all(
                self.client, Source(QUOTAS, decoder(Quota), namespace=namespace)
            ).values
        quotas = nullcontext() if fresh is None else self.cluster.with_quotas(namespace, fresh)
        with quotas, DECISION_SECONDS.time():
            return schedule(request, self.cluster, self.policy)

    def fetch_model(
        self, state: BentoState, request: ReplicaRequest, decision: Decision
    ) -> Refusal | None:
        return self.downloads.before_placing(state, request, decision)

    def create_placement(self, state: BentoState, admit: Admit) -> BentoPlacement | Refusal:
        spec, name = admit.placement.spec, admit.placement.metadata.name
        message = f"{replica_title(spec.replica)} is placed on {spec.nodes}."
        is_again = state.attempts.last(spec.replica) or spec.displaces
        tell = (
            partial(self.status.announce, placement=name)
            if is_again or position_of(spec.replica) < _ANNOUNCED_REPLICAS
            else self.status.log
        )
        try:
            with followed_by(partial(tell, state.bento, PLACED, message)):
                placement = self.placements.create(admit.placement)
        except ApiError as error:
            if error.status not in (403, 422):
                raise
            return Refusal(Reason.REJECTED, str(error).replace(f' "{name}"', ""))
        self.placeholders.delete_displaced(placement)
        return placement

    def request_nodes(self, request: ReplicaRequest, scale_up: ScaleUp) -> Refusal:
        return self.placeholders.ensure(request, scale_up)

    def delete_placement(self, placement: BentoPlacement) -> None:
        self.placements.delete(placement)

    def evict(self, state: BentoState, victim: BentoPlacement) -> None:
        with followed_by(partial(self._announce_eviction, state, victim)):
            self.placements.delete(victim)

    def _announce_eviction(self, state: BentoState, victim: BentoPlacement) -> None:
        title, teams = replica_title(victim.spec.replica), self.cluster.teams
        message = f"Evicted {title.lower()} of {bento_key(victim)}."
        self.status.announce(state.bento, "Preempting", message)
        if entry := self.bentos.get(bento_key(victim)):
            message = f"{title} made way for priority {state.priority.value}."
            if (team := teams.team_of(state.key)) != teams.team_of(bento_key(victim)):
                message = f"{title} gave back GPUs that are guaranteed to team {team}."
            if state.key in victim.spec.overtakes:
                message = f"{title} gave back room that was held for another Bento."
            self.status.announce(entry.bento, "Preempted", message, warning=True)

    def save_attempts(self, state: BentoState, then: Callable[[], object] = lambda: None) -> None:
        self.saved.save(state, wait=True)
        with followed_by(then):
            self.status.write_status(state.bento, summarise(state, self.cluster), wait=True)

    def keep_logs(self, bento: Bento, failed: Sequence[Replica]) -> None:
        if self.crash_logs:
            self.crash_logs.keep(bento, failed)

    def adopt(self, bento: Bento, child: OwnedObject) -> None:
        self.workloads.adopt(bento, child)

    def delete_child(self, child: OwnedObject) -> None:
        self.workloads.delete(child)

    def delete_pod(self, pod: PodInfo) -> None:
        self.workloads.delete_pod(pod)

    def create_workload(self, state: BentoState, placement: BentoPlacement) -> None:
        assert state.spec is not None
        with reporting_create_error(state):
            self.workloads.create(state.spec, placement)

    def patch_pod(self, state: BentoState, pod: PodInfo, patch: dict[str, Any]) -> None:
        with reporting_create_error(state):
            self.workloads.patch_pod(pod, patch)

    def announce(self, bento: Bento, reason: str, message: str, *, warning: bool) -> None:
        self.status.announce(bento, reason, message, warning=warning)
