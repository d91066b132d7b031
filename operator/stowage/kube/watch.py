"""List-and-watch, decoding only the fields of one record type."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from stowage.errors import InputError
from stowage.kube.client import ApiError, Client, Page, Query
from stowage.kube.kinds import Kind

_log = logging.getLogger(__name__)

_MAX_BACKOFF_SECONDS = 8
# A watch that lasts this long resets the back-off, even if it delivered no event.
_STEADY_SECONDS = 2

# List options served from the API server's watch cache, which is cheaper than etcd but may be
# stale. The first is never paged. The second is, but for a kind that rarely changes its later pages
# come from etcd.
CACHED_WHOLE: Query = {"resourceVersion": "0"}
CACHED_IN_PAGES: Query = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}


@dataclass(frozen=True)
class Source:
    """A kind to watch. `decode` returns the part of an object to keep, or None to ignore it.

    An `optional` kind counts as empty on a cluster that does not serve it.
    """

    kind: Kind
    decode: Callable[[msgspec.Raw], object]
    selector: str = ""
    optional: bool = False
    namespace: str = ""

    @property
    def query(self) -> Query:
        return {"labelSelector": self.selector} if self.selector else {}


@dataclass(frozen=True, slots=True)
class Change:
    """The new value at a key (`name` or `namespace/name`). None means deleted or ignored."""

    kind: Kind
    key: str
    value: Any


@dataclass(frozen=True)
class Listing:
    """All objects of a kind, at least as recent as `started` on the monotonic clock."""

    kind: Kind
    values: dict[str, Any]
    started: float
    version: str


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class _Head(msgspec.Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    code: int = 0
    message: str = ""

    @property
    def key(self) -> str:
        name, namespace = self.metadata.name, self.metadata.namespace
        return f"{namespace}/{name}" if namespace else name


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


def decoder(
    record: type, keep: Callable[[Any], object] | None = None
) -> Callable[[msgspec.Raw], object]:
    """Decodes only the fields of `record`; `keep` may reduce the result further."""
    decode: Callable[[msgspec.Raw], Any] = msgspec.json.Decoder(record).decode
    return (lambda raw: keep(decode(raw))) if keep else decode


def list_all(client: Client, source: Source) -> Listing:
    """A consistent read. The listing's version is empty if the kind is optional and not served."""
    try:
        pages = client.pages(source.kind.path(source.namespace), source.query)
        return listing_of(source, pages, time.monotonic())
    except ApiError as error:
        if source.optional and error.status == 404:
            return Listing(source.kind, {}, time.monotonic(), "")
        raise


def listing_of(source: Source, pages: Iterable[Page], started: float) -> Listing:
    values, version = {}, ""
    for page in pages:
        version = page.metadata.version
        for raw in page.items or ():
            key = msgspec.json.decode(raw, type=_Head).key
            if (value := _decode(source, key, raw)) is not None:
                values[key] = value
    return Listing(source.kind, values, started, version)


def follow(
    client: Client,
    source: Source,
    stop: threading.Event,
    *,
    beat: Callable[[], object] = lambda: None,
    seconds: float = 240,
    first: Listing | None = None,
) -> Iterator[Listing | Change]:
    """Yields a listing, then changes until `stop` is set. Relists if the watch expires.

    While the API server answers, the heartbeat `beat` is called at least every `seconds`. If given,
    `first` replaces the first list request.
    """
    version: str | None = None
    failures = 0
    while not stop.is_set():
        began = time.monotonic()
        try:
            if version is None:
                listing, first = first or list_all(client, source), None
                version = listing.version
                yield listing
                del listing
                beat()
            if not version:
                version = None
                stop.wait(seconds)
                continue
            for seen, change in _watch(client, source, version, seconds):
                version, failures = seen, 0
                beat()
                if change:
                    yield change
            failures = 0
            beat()
        except (ApiError, msgspec.DecodeError) as error:
            # Relist on 410 (the version was compacted) and 504 (a restored server has not reached
            # it). After 404, the list finds that an optional kind is no longer served.
            if not isinstance(error, ApiError) or error.status in (404, 410, 504):
                version = None
            _log.warning("watching %s: %s", source.kind.plural, error)
            if time.monotonic() - began > _STEADY_SECONDS:
                failures = 0
            stop.wait(min(0.25 * 2 ** min(failures, 10), _MAX_BACKOFF_SECONDS))
            failures += 1


def _watch(
    client: Client, source: Source, version: str, longest: float
) -> Iterator[tuple[str, Change | None]]:
    query = {**source.query, "resourceVersion": version, "allowWatchBookmarks": "true"}
    for line in client.watch(
        source.kind.path(source.namespace),
        query,
        seconds=math.ceil(longest * random.uniform(0.5, 1)),
    ):
        event = msgspec.json.decode(line, type=_Event)
        head = msgspec.json.decode(event.object, type=_Head)
        if event.type == "ERROR":
            raise ApiError(head.code, head.message)
        change = None
        if event.type != "BOOKMARK":
            value = None if event.type == "DELETED" else _decode(source, head.key, event.object)
            change = Change(source.kind, head.key, value)
        yield head.metadata.resource_version, change


def _decode(source: Source, key: str, raw: msgspec.Raw) -> object:
    """Logs and skips an object that cannot be decoded, so that the watch continues."""
    try:
        return source.decode(raw)
    except (msgspec.ValidationError, InputError) as error:
        _log.warning("ignoring %s %s: %s", source.kind.plural, key, error)
    except Exception:
        _log.exception("ignoring %s %s", source.kind.plural, key)
    return None
