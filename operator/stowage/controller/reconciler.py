"""One reconcile of one Bento: read its state, run the lifecycle, and write its status."""

import time

from msgspec.structs import replace

from stowage.api.placement import BentoPlacement
from stowage.api.status import PLACED, BentoStatus, condition
from stowage.cache.bentos import BentoCache, Entry
from stowage.cache.cache import Cache
from stowage.cache.reads import ApiReads
from stowage.controller.actions.crash_logs import CrashLogs
from stowage.controller.actions.downloads import DownloadWriter
from stowage.controller.actions.executor import ApiExecutor
from stowage.controller.actions.inference_pools import InferencePoolWriter
from stowage.controller.actions.placeholders import Placeholders
from stowage.controller.actions.placements import PlacementWriter
from stowage.controller.actions.pod_events import PodEvents
from stowage.controller.actions.saved_state import SavedState
from stowage.controller.actions.status import StatusWriter
from stowage.controller.actions.workloads import WorkloadWriter, reporting_create_error
from stowage.controller.async_writer import AsyncWriter
from stowage.controller.autoscale.autoscaler import Autoscaler
from stowage.controller.batch import Batch
from stowage.controller.model_lookups import ModelLookups
from stowage.controller.settings import Settings
from stowage.controller.webhook_status import blocked_status, is_placed
from stowage.kube.client import ApiError, Client
from stowage.kube.kinds import BENTOS
from stowage.launch.render import service_url
from stowage.lifecycle.adoption.reconcile import reconcile_adopted, unclaimed
from stowage.lifecycle.apply import apply, run_actions
from stowage.lifecycle.budgets import default_min_available
from stowage.lifecycle.downloads import DownloadRules
from stowage.lifecycle.ending import kept_workloads
from stowage.lifecycle.executor import Environment
from stowage.lifecycle.nominate import update_nomination
from stowage.lifecycle.observe import observe
from stowage.lifecycle.restore import restore_actions
from stowage.lifecycle.run_limit import note_terms
from stowage.lifecycle.state import BentoState
from stowage.lifecycle.status import next_status_change, summarise
from stowage.placement.scheduler.policy import POLICY, Order
from stowage.placement.scheduler.queue import queue_entry
from stowage.placement.search.refusal import Reason

# Nothing tells the controller that a CRD was installed, or that a pool's name became free.
_POOL_RETRY_SECONDS = 30
_ORPHANS = "Placements of an earlier Bento of this name still hold room; delete them to free it."


class Reconciler:
    def __init__(
        self,
        client: Client,
        cache: Cache,
        bentos: BentoCache,
        *,
        lookups: ModelLookups,
        autoscaler: Autoscaler,
        writer: AsyncWriter,
        batch: Batch,
        settings: Settings,
        leader: str,
    ) -> None:
        self._client, self._cluster, self._bentos = client, cache.cluster, bentos
        self._lookups, self._pod_events = lookups, PodEvents(client)
        self._reads, policy = ApiReads(client, cache), POLICY
        image = settings.launch.runtime_image or settings.placeholder_image
        rules = DownloadRules(cache.cluster, policy, image, settings.hub_endpoint)
        self._api = ApiExecutor(
            client=client,
            cluster=cache.cluster,
            policy=policy,
            bentos=bentos,
            batch=batch,
            placements=PlacementWriter(client, cache.placements, leader),
            placeholders=Placeholders(client, cache, settings.placeholder_image),
            workloads=WorkloadWriter(client, cache, writer, settings.launch),
            downloads=DownloadWriter(client, cache, writer, rules),
            saved=SavedState(client, writer),
            status=StatusWriter(client, bentos, writer),
            crash_logs=CrashLogs(client) if settings.crash_logs else None,
        )
        self._env = Environment(
            cache.cluster, policy, settings.timeouts, settings.launch, self._reads, self._api
        )
        self._children, self._autoscaler = cache.children, autoscaler
        self._pools = InferencePoolWriter(client, cache.children)
        self._unhealthy_since: dict[str, dict[str, float]] = {}

    def queue_order(self, key: str) -> tuple[bool, Order]:
        """Bentos that are gone come first, since they free resources."""
        entry = self._bentos.get(key)
        if entry is None:
            return False, ()
        queued = queue_entry(entry.bento, self._cluster.priority_classes, entry.arrival)
        return True, self._env.policy.order(queued, self._cluster)

    def reconcile(self, key: str) -> BentoState | None:
        """None if the Bento is gone. It is safe to repeat, also after an `ApiError`."""
        for placement in self._cluster.placements_of(key):
            if not placement.metadata.uid:
                self._api.placements.confirm(placement)
        entry = self._bentos.get(key)
        if entry is None or entry.bento.metadata.deletion_timestamp:
            self._cluster.set_nomination(key, None)
            self._cluster.changed_priorities.pop(key, None)
            self._cluster.changed_terms.pop(key, None)
            self._cluster.teams.set_waiting(key, None)
            self._unhealthy_since.pop(key, None)
            self._api.saved.forget(key)
            self._autoscaler.forget(key)
            name = key.partition("/")[2]
            self._adopt_nothing(key, "BentoNotFound", f"There is no Bento {name} to place it.")
            return None  # The garbage collector deletes what it owned.
        state = self._read(key, entry)
        try:
            if entry.problem:  # Its spec cannot be read, so its replicas and status are kept.
                refused = condition(PLACED, False, Reason.INVALID.value, entry.problem)
                self._report(state, replace(entry.bento.status, conditions=(refused,)))
                self._adopt_nothing(key, refused.reason, entry.problem)
            else:
                self._run(state)
        except ApiError as error:
            if error.status not in (404, 409) or self._is_current(state):
                raise
            state.unfinished = True
        return state

    def report_blocked(self, key: str, error: ApiError) -> Reason | None:
        """For a reconcile that a webhook ended. Returns why the Bento waits, if it does."""
        self._cluster.set_nomination(key, None)  # It could not use the room that is held for it.
        self._cluster.teams.set_waiting(key, None)
        if (entry := self._bentos.get(key)) is None:
            return None
        # Once it has conditions, a restored Bento's saved state is not read again.
        bento = self._api.saved.restored(entry.bento)
        placed = is_placed(bento, entry.revision, self._cluster)
        status = blocked_status(bento, error, placed=placed)
        self._api.status.write_status(bento, status)
        return Reason.REJECTED if status.conditions[0].reason == Reason.REJECTED else None

    def _read(self, key: str, entry: Entry) -> BentoState:
        state = BentoState.of(
            self._api.saved.restored(entry.bento),
            self._cluster,
            revision=entry.revision,
            arrival=entry.arrival,
            now=time.time(),
            model=self._lookups.model_of(key, entry.bento),
            problem=entry.problem or entry.template_problem,
            scale=self._autoscaler.scale_of(entry.bento),
        )
        state.unhealthy_since = self._unhealthy_since.get(key, {})
        return state

    def _run(self, state: BentoState) -> None:
        if leftovers := restore_actions(state, self._children.of(state.key), self._cluster):
            apply(leftovers, state, self._env)
            state.unfinished = True
            return
        self._note_priority(state)
        note_terms(state, self._cluster)
        bento, placements = state.bento, self._cluster.placements_of(state.key)
        owned = [each for each in placements if each.metadata.is_owned_by(bento.metadata.uid)]
        # Placements may be missing because the Bento was deleted, and the watch has not said so.
        lost_some = len(owned) < (bento.status.replicas or 0)
        status = (
            self._status_after(state, owned) if not lost_some or self._is_current(state) else None
        )
        if status is None:
            state.unfinished = True
            return
        self._api.placeholders.delete_unwanted(state)
        orphans = _ORPHANS * (state.refusal is not None and len(owned) < len(placements))
        placed, *others = status.conditions
        parts = (placed.message, orphans, update_nomination(state, self._env))
        placed = replace(placed, message=" ".join(filter(None, parts)))
        self._report(state, replace(status, conditions=(placed, *others)))

    def _status_after(self, state: BentoState, owned: list[BentoPlacement]) -> BentoStatus | None:
        """Runs the lifecycle. None if the reconcile must start again."""
        adopts = state.bento.spec.workload_ref is not None
        # These placements are from before `workloadRef` was added or removed.
        if stale := [each for each in owned if bool(each.spec.group) != adopts]:
            for placement in stale:
                self._api.delete_placement(placement)
            return None
        if adopts:
            self._api.workloads.set_default_budget(state.bento, None)
            status, events = reconcile_adopted(state, owned, self._env)
            self._pod_events.post(state.key, events)
            return status
        self._adopt_nothing(state.key, "NotInWorkload", "Its Bento has no workloadRef.")
        state.replicas = observe(state, owned, self._env)
        state.kept_workloads = kept_workloads(state.bento, self._children.of(state.key))
        self._remember_unhealthy(state)
        if not run_actions(state, self._env):
            return None
        # A Service keeps the ports of old replicas until a new one is placed.
        if state.spec and (state.current or (state.service_name and not state.replicas)):
            self._expose(state)
        min_available = default_min_available(state, self._cluster)
        self._api.workloads.set_default_budget(state.bento, min_available)
        self._api.downloads.release_unused(state)
        self._api.saved.save(state)
        self._autoscaler.follow(state, self._api)
        state.requeue(next_status_change(state))
        return summarise(state, self._cluster)

    def _expose(self, state: BentoState) -> None:
        held = self._children.get("Service", f"{state.bento.namespace}/{state.service_name}")
        if not (held and held.metadata.is_owned_by(state.bento.metadata.uid)):
            state.service_name = None
        with reporting_create_error(state):
            state.service_name = self._api.workloads.expose(state.bento)
        state.url = service_url(state.bento, state.service_name)
        state.inference_pool = self._pools.keep(state.bento)
        if state.inference_pool and state.inference_pool.status != "True":
            state.requeue(state.now + _POOL_RETRY_SECONDS)

    def _note_priority(self, state: BentoState) -> None:
        """A changed priority applies to running replicas, unless its class is denied to them."""
        priority, changed = state.priority, self._cluster.changed_priorities
        if state.spec is None or changed.get(state.key) == priority.value:
            return
        before = changed.pop(state.key, None)
        stored = {each.spec.priority for each in self._cluster.placements_of(state.key)}
        if stored - {priority.value}:
            raised = priority.name and priority.value > min(stored)
            if not (
                raised and self._reads.check_priority_class(state.bento.namespace, priority.name)
            ):
                changed[state.key] = priority.value
        if changed.get(state.key) != before:  # A waiting Bento may now be able to preempt it.
            self._cluster.snapshot.room_epoch += 1

    def _remember_unhealthy(self, state: BentoState) -> None:
        self._unhealthy_since.pop(state.key, None)
        for replica in state.replicas:
            if since := replica.status.unhealthy_since:
                self._unhealthy_since.setdefault(state.key, {})[replica.placement.metadata.name] = (
                    since
                )

    def _adopt_nothing(self, key: str, reason: str, message: str) -> None:
        """Tells the gated pods that carry this Bento's label why they wait."""
        self._reads.forget(key)
        self._pod_events.post(key, unclaimed(self._cluster.pods.of(key), reason, message))

    def _report(self, state: BentoState, status: BentoStatus) -> None:
        """A refusal is announced once for each reason and generation."""
        bento, placed = state.bento, status.conditions[0]
        self._api.status.write_status(bento, status)
        before = bento.status.condition(PLACED)
        announced = before and (before.reason, before.observed_generation)
        refused = state.refusal and placed.status == "False"
        if refused and announced != (placed.reason, bento.metadata.generation):
            warning = placed.reason != Reason.DOWNLOADING
            self._api.announce(bento, placed.reason, placed.message, warning=warning)

    def _is_current(self, state: BentoState) -> bool:
        """Asks the API server, since the watch may not have delivered a change yet."""
        manifest = self._client.find(BENTOS.path(state.bento.namespace, state.bento.metadata.name))
        if manifest is None:
            self._bentos.drop(state.key)
            return False
        return self._bentos.observe(manifest) is None
