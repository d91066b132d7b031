"""Tells users what happened, through a Bento's status and Events."""

import logging
import time
from functools import partial

from msgspec.structs import replace

from stowage.api import keys
from stowage.api.bento import Bento
from stowage.api.names import child_name
from stowage.api.status import BentoStatus, stamped
from stowage.cache.bentos import BentoCache
from stowage.controller.async_writer import AsyncWriter
from stowage.kube.client import Client
from stowage.kube.events import write_event
from stowage.kube.kinds import BENTOS
from stowage.lifecycle.kstatus import with_kstatus

_log = logging.getLogger(__name__)


class StatusWriter:
    def __init__(self, client: Client, bentos: BentoCache, writer: AsyncWriter) -> None:
        self._client, self._bentos, self._writer = client, bentos, writer

    def write_status(self, bento: Bento, status: BentoStatus, *, wait: bool = False) -> None:
        """Writes only on change, and only over the version that the decision was made for."""
        metadata = bento.metadata
        new, stored = with_kstatus(status).conditions, bento.status.conditions
        conditions = stamped(new, stored, metadata.generation, time.time())
        status = replace(status, observed_generation=metadata.generation, conditions=conditions)
        if replace(status, arrival=bento.status.arrival) == bento.status:
            return
        if entry := self._bentos.get(bento.key):
            status = replace(status, arrival=entry.arrival)
        body = {
            "apiVersion": keys.API_VERSION,
            "kind": "Bento",
            "metadata": {"name": metadata.name, "resourceVersion": metadata.resource_version},
            "status": status,
        }
        path = BENTOS.path(bento.namespace, metadata.name, "status")
        request = partial(self._client.replace, path, body)
        if wait:
            self._bentos.refresh(request())
        else:
            self._writer.send(request, self._bentos.refresh)

    def log(self, bento: Bento, reason: str, message: str) -> None:
        _log.info("%s: %s: %s", bento.key, reason, message)

    def announce(
        self, bento: Bento, reason: str, message: str, *, warning: bool = False, placement: str = ""
    ) -> None:
        metadata = bento.metadata
        self.log(bento, reason, message)
        name = child_name(metadata.name, metadata.uid, reason, message, time.time())
        about = (keys.API_VERSION, "Bento", metadata)
        self._writer.send(
            partial(write_event, self._client, name, about, reason, message, warning=warning),
            placement=placement,
        )
