"""Asks for the three largest first lists early, from the API server's cache where that is safe.

If the pods or nodes were older than a placement, its replica would seem to have lost them and be
restarted. So their early lists are used only if they are newer than every placement.
"""

import time
from concurrent.futures import Future
from contextlib import suppress

import msgspec

from stowage.kube import kinds
from stowage.kube.client import ApiError, Client, Query
from stowage.kube.watch import CACHED_IN_PAGES, CACHED_WHOLE, Change, Listing, Source, listing_of

_FRESHNESS: dict[kinds.Kind, Query] = {
    kinds.INVENTORIES: CACHED_WHOLE,  # They change only when hardware does.
    kinds.NODES: {},
    kinds.PODS: CACHED_IN_PAGES,
}


class InitialList:
    """It needs few imports, so the API server can answer while the other modules load.

    Each kind's watch calls it from its own thread.
    """

    def __init__(self, client: Client) -> None:
        self._newest_placement: Future[int] = Future()
        self._started = time.monotonic()
        self._pages = {
            kind: client.pages_in_advance(kind.path(), query) for kind, query in _FRESHNESS.items()
        }

    def first_list(self, source: Source) -> Listing | None:
        """None if the kind must be listed in the usual way."""
        with suppress(ApiError, msgspec.DecodeError):
            if pages := self._pages.pop(source.kind, None):
                listing = listing_of(source, pages, self._started)
                oldest = 0 if source.kind == kinds.INVENTORIES else self._newest_placement.result()
                return listing if int(listing.version) >= oldest else None
        return None

    def note(self, update: Listing | Change) -> None:
        if update.kind != kinds.PLACEMENTS or self._newest_placement.done():
            return
        if isinstance(update, Listing):
            versions = (int(each.metadata.resource_version) for each in update.values.values())
            self._newest_placement.set_result(max(versions, default=0))
