"""Other threads only queue events here. The loop's thread applies them to the cache."""

import logging
import queue
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from stowage.cache.bentos import BentoCache
from stowage.cache.cache import Cache
from stowage.cache.initial_list import InitialList
from stowage.controller.health import Health
from stowage.controller.workqueue import WorkQueue
from stowage.kube.client import Client
from stowage.kube.kinds import BENTOS
from stowage.kube.watch import (
    Change,
    Listing,
    Source,
    decoder,
    follow,
    list_all,
)

_log = logging.getLogger(__name__)


class _Uid(msgspec.Struct):
    uid: str


class _BentoUid(msgspec.Struct):
    metadata: _Uid


# kopf reports no deletion that falls between two of its lists, and a Bento that is gone would keep
# its nomination for ever. So Bentos are watched a second time, for their deletions alone.
_BENTO_UIDS = Source(BENTOS, decoder(_BentoUid, keep=lambda bento: bento.metadata.uid))


class EventQueue:
    """The `post` methods may be called from any thread."""

    def __init__(self, cache: Cache, bentos: BentoCache, workqueue: WorkQueue) -> None:
        self._cache, self._bentos, self._workqueue = cache, bentos, workqueue
        self._events: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._uids: dict[str, str] = {}
        self._failure: Exception | None = None

    def post(self, effect: Callable[[], object]) -> None:
        self._events.put(effect)

    def post_alarm(self, key: str, time: float) -> None:
        self.post(partial(self._workqueue.add_at, key, time))

    def post_bento(self, manifest: Mapping[str, Any], *, deleted: bool) -> None:
        self.post(partial(self._observe_bento, manifest, deleted))

    def watch(
        self, client: Client, initial_list: InitialList, stop: threading.Event, health: Health
    ) -> None:
        """Returns once all Bentos are posted, since the oldest must go first.

        kopf does not say when its own first list is complete.
        """

        def forward(source: Source, first: Callable[[], Listing | None]) -> None:
            beat = partial(health.beat, f"the watch of {source.kind.plural}")
            beat()
            apply = self._notice_deletions if source is _BENTO_UIDS else self._cache.apply
            seconds = health.stall_seconds / 2
            for update in follow(client, source, stop, beat=beat, seconds=seconds, first=first()):
                initial_list.note(update)
                self.post(partial(apply, update))
                del update  # A listing is large, and a quiet kind would keep it for good.

        for source in self._cache.sources:
            self.run_beside(partial(forward, source, partial(initial_list.first_list, source)))
        bentos = list_all(client, Source(BENTOS, decoder(dict)))
        for manifest in bentos.values.values():
            self.post_bento(manifest, deleted=False)
        uids = {key: manifest["metadata"]["uid"] for key, manifest in bentos.values.items()}
        listing = replace(bentos, values=uids)
        self.run_beside(partial(forward, _BENTO_UIDS, lambda: listing))

    def run_beside(self, work: Callable[[], object]) -> None:
        """If the work fails, so does the loop: it must not decide on a copy that has stopped."""

        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self.post(partial(self._fail, error))

        threading.Thread(target=guarded, daemon=True).start()

    def process(self, wait_seconds: float) -> None:
        """Applies all events that have arrived, waiting this long for the first."""
        try:
            _apply(self._events.get(timeout=wait_seconds))
            for _ in range(self._events.qsize()):
                _apply(self._events.get_nowait())
        except queue.Empty:
            pass
        if self._failure:
            raise self._failure
        self._workqueue.add(self._cache.take_changed_bentos())
        self._workqueue.notice(self._cache.epochs)

    def _fail(self, error: Exception) -> None:
        self._failure = error

    def _notice_deletions(self, update: Listing | Change) -> None:
        if isinstance(update, Listing):
            self._uids = update.values
            self._workqueue.add(self._bentos.drop_absent(update.values, update.version))
        elif update.value:
            self._uids[update.key] = update.value
        else:
            uid, entry = self._uids.pop(update.key, None), self._bentos.get(update.key)
            if entry and entry.bento.metadata.uid == uid:
                self._bentos.drop(update.key)
                self._workqueue.add([update.key])

    def _observe_bento(self, manifest: Mapping[str, Any], deleted: bool) -> None:
        if key := self._bentos.observe(manifest, deleted=deleted):
            self._workqueue.add([key])


def _apply(event: Callable[[], object]) -> None:
    try:
        event()
    except Exception:  # A restart would meet the same object again, and so would the standby.
        _log.exception("ignoring a change that could not be applied")
