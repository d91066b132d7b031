"""The decision loop. One thread owns all state, so no two decisions can assign the same GPU."""

import gc
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from prometheus_client import REGISTRY

from stowage.cache.bentos import BentoCache
from stowage.cache.cache import Cache
from stowage.cache.initial_list import InitialList
from stowage.controller.async_writer import AsyncWriter, WriteResult, namespace_of
from stowage.controller.autoscale.autoscaler import Autoscaler
from stowage.controller.batch import Batch
from stowage.controller.dispatcher import Dispatcher, Overdue
from stowage.controller.event_queue import EventQueue
from stowage.controller.health import Health
from stowage.controller.model_lookups import ModelLookups
from stowage.controller.process import trim_heap_until
from stowage.controller.reconciler import Reconciler
from stowage.controller.search_order import SearchOrder
from stowage.controller.searches import Searches, Searching
from stowage.controller.settings import Settings
from stowage.controller.state_metrics import StateMetrics
from stowage.controller.team_accounts import TeamAccounts
from stowage.controller.waiting import waiting_of
from stowage.controller.webhook_status import is_webhook_error
from stowage.controller.workqueue import WorkQueue
from stowage.kube.client import ApiError, Client
from stowage.kube.lease import Lease
from stowage.placement.cluster.state import ClusterState
from stowage.placement.scheduler.turns import Turns
from stowage.placement.search.refusal import Reason

_log = logging.getLogger(__name__)

_IDLE_SECONDS = 1.0
_STANDBY_SECONDS = 0.1
# A namespace that reached its limit of writes in flight goes on once it is down to this share.
_RESUME_LOAD = 0.5
_TURN_SECONDS = 0.5


class Controller:
    """A standby keeps its copy of the cluster current, and reconciles nothing.

    `warm` is set once start-up work is done: the first reconcile, if there is any Bento.
    """

    def __init__(
        self,
        client: Client,
        lease: Lease,
        health: Health,
        stop: threading.Event,
        settings: Settings,
    ) -> None:
        self._client, self._lease, self._health, self._stop = client, lease, health, stop
        cluster = ClusterState(settings.topology_levels, settings.rdma_resources)
        cluster.node_pools, cluster.scale_up_seconds = (
            settings.node_pools,
            settings.scale_up_seconds,
        )
        self._cache = Cache(cluster)
        self._bentos, self._workqueue = BentoCache(), WorkQueue()
        self.events = EventQueue(self._cache, self._bentos, self._workqueue)
        self.warm = threading.Event()
        autoscaler = Autoscaler(
            settings.scraping,
            self._cache.hpas,
            post=self.events.post,
            wake=lambda key: self._workqueue.add([key]),
        )
        self._state_metrics = StateMetrics(self._cache, lease, self.events.post, autoscaler.reasons)
        REGISTRY.register(self._state_metrics)
        self._writer = AsyncWriter(
            post=lambda result: self.events.post(partial(self._accept, result))
        )
        self._dispatcher = Dispatcher(
            wake=lambda key: self.events.post(partial(self._workqueue.add, [key]))
        )
        client.dispatch = self._dispatcher.dispatch
        self._accounts = TeamAccounts(client, cluster)
        self._searches = Searches(self.events.post, wake=lambda key: self._workqueue.add([key]))
        self._search_order = SearchOrder(cluster, self._bentos, self._is_before)
        self._postponed: set[str] = set()
        self._throttled: dict[str, set[str]] = {}
        self._batch = Batch(self._cache, self._bentos)
        lookups = ModelLookups(wake=self.events.post_alarm)
        self._reconciler = Reconciler(
            client,
            self._cache,
            self._bentos,
            lookups=lookups,
            autoscaler=autoscaler,
            writer=self._writer,
            batch=self._batch,
            settings=settings,
            leader=lease.holder,
        )

    def run(self, initial_list: InitialList) -> None:
        """Returns once `stop` is set. Raises LeaseLost if another process takes over."""
        self.events.watch(self._client, initial_list, self._stop, self._health)
        self._load()
        if self._stop.is_set():
            return
        self._health.synced = True
        self.events.run_beside(partial(trim_heap_until, self._stop))
        # A process that cannot read the cluster must not keep the Lease from one that can.
        self._lease.campaign()
        self.events.run_beside(partial(self._lease.keep, self._stop))
        self._take_over()
        if self._lease.held:
            _log.info("controller ready")
        while not self._stop.is_set():
            wait = (
                self._workqueue.seconds_to_next(time.monotonic()) if self._lease.held else math.inf
            )
            self._process_events(min(wait, _IDLE_SECONDS))
            if self._lease.held:
                self._round()
            self.warm.set()

    def _load(self) -> None:
        """Pods take longest to list, so the nodes are worked out meanwhile.

        What exists by then lasts, so the garbage collector need never look at it.
        """
        self._load_until(lambda: self._cache.has_hardware)
        self._load_until(lambda: self._cache.synced)
        gc.freeze()
        gc.enable()

    def _load_until(self, done: Callable[[], bool]) -> None:
        with self._cache.cluster.loading():
            while not done() and not self._stop.is_set():
                self._process_events(_IDLE_SECONDS)

    def _take_over(self) -> None:
        """The last leader's last placements may not have come through the watch yet."""
        if not self._lease.held:
            _log.info("standing by")
        while not self._stop.is_set():
            try:
                if self._lease.held:
                    self._cache.catch_up(self._client)
                    return
            except ApiError as error:
                _log.warning("taking over: %s", error)
            self.warm.set()
            self._process_events(_STANDBY_SECONDS)

    def _round(self) -> None:
        self._resume_namespaces()
        try:
            self._workqueue.add(self._accounts.update(time.time()))
        except Exception:  # A Team's status must not stop the Bentos.
            _log.exception("could not update the Teams")
        due = sorted(self._workqueue.take(time.monotonic()), key=self._reconciler.queue_order)
        try:
            self._batch.prepare(due)
        except Exception:  # Without suggestions, each Bento is still placed in queue order.
            _log.exception("could not plan %d Bentos jointly", len(due))
        turns = Turns(due, self._reconciler.queue_order, self._cache.cluster.teams)
        for key in turns:
            self._process_events(0)
            while self._writer.full and not self._stop.is_set():
                self._process_events(_IDLE_SECONDS)
            if self._stop.is_set() or not self._lease.held:
                self._workqueue.add([key])
            elif not self._postpone(key):
                self._workqueue.drop_due(key)
                if self._reconcile(key) and self._cache.cluster.teams.must_give_way(key):
                    self._await_writes(key)
                    turns.put_back(key)
            self.warm.set()
        self._process_events(0)
        self._resume_namespaces()
        self._searches.start_next(self._workqueue.is_due)

    def _await_writes(self, key: str) -> None:
        """A Bento whose writes are in flight is passed over, and its team would lose its turn."""
        deadline = time.monotonic() + _TURN_SECONDS
        while self._writer.is_in_flight(key) and (left := deadline - time.monotonic()) > 0:
            self._process_events(left)

    def _postpone(self, key: str) -> bool:
        """Whether the Bento must wait, as for API calls. It is requeued when that is over."""
        namespace = namespace_of(key)
        if self._workqueue.postpone_if_no_room(key):
            return True
        if self._writer.is_in_flight(key):
            self._postponed.add(key)
        elif namespace in self._throttled or self._writer.load(namespace) >= 1:
            self._throttled.setdefault(namespace, set()).add(key)
        elif not self._search_order.holds_back(key):
            return self._dispatcher.is_waiting(key, self._uid(key))
        return True

    def _resume_namespaces(self) -> None:
        """Only between rounds, so that a namespace's Bentos keep their order."""
        for namespace in list(self._throttled):
            if self._writer.load(namespace) <= _RESUME_LOAD:
                self._workqueue.add(self._throttled.pop(namespace))

    def _is_before(self, key: str, other: str) -> bool:
        return self._reconciler.queue_order(key) < self._reconciler.queue_order(other)

    def _uid(self, key: str) -> str:
        entry = self._bentos.get(key)
        return entry.bento.metadata.uid if entry else ""

    def _process_events(self, wait_seconds: float) -> None:
        self._health.beat("the decision loop")
        self.events.process(wait_seconds)

    def _accept(self, result: WriteResult) -> None:
        if result.failed or result.key in self._postponed:
            self._postponed.discard(result.key)
            self._workqueue.add([result.key])
        self._writer.accept(result)

    def _reconcile(self, key: str) -> bool:
        """Whether the Bento has more to do at once."""
        self._writer.open(key)
        try:
            with self._dispatcher.reconciling(key, self._uid(key)), self._searching(key):
                state = self._reconciler.reconcile(key)
        except (Overdue, Searching):
            self._writer.close(key, failed=None)
            return False
        except Exception as error:  # One Bento's error must not stop the others.
            _log.warning("%s: %s", key, error, exc_info=not isinstance(error, ApiError))
            if isinstance(error, ApiError) and is_webhook_error(error):
                self._report_blocked(key, error)
            self._writer.close(key, failed=True)
            self._workqueue.failed(key, time.monotonic())
            return False
        self._writer.close(key, failed=bool(state and state.create_error))
        waits = state.refusal.reason if state and state.refusal else None
        self._state_metrics.note(key, waits)
        if state and (state.create_error or waits is Reason.REJECTED):
            self._workqueue.failed(key, time.monotonic())
        else:
            self._workqueue.settled(key, waiting_of(state, self._cache.cluster) if state else None)
        if state and state.unfinished:
            self._workqueue.add([key])
        if state and state.requeue_at < math.inf:
            self._workqueue.add_at(key, time.monotonic() + state.requeue_at - time.time())
        return bool(state and state.unfinished)

    @contextmanager
    def _searching(self, key: str) -> Iterator[None]:
        try:
            with self._searches.reconciling(key, lambda: self._reconciler.queue_order(key)[1]):
                yield
        finally:
            if key in self._searches:
                self._search_order.note_searching(key)
            else:
                self._workqueue.add(self._search_order.release(key))

    def _report_blocked(self, key: str, error: ApiError) -> None:
        with suppress(ApiError, Overdue), self._dispatcher.reconciling(key, self._uid(key)):
            self._state_metrics.note(key, self._reconciler.report_blocked(key, error))
