"""kopf, which watches the Bentos for the decision loop and handles signals."""

import asyncio
import logging
from concurrent.futures import Future
from typing import Any

import kopf

from stowage.api import keys
from stowage.controller.event_queue import EventQueue
from stowage.kube.client import Client
from stowage.kube.credentials import authorization, without_login
from stowage.kube.kinds import BENTOS

_log = logging.getLogger(__name__)

_FIRST_WAIT_SECONDS = 5
_LONGEST_WAIT_SECONDS = 60


async def watch_bentos(client: Client, events: EventQueue, deciding: Future[None]) -> None:
    """Returns on SIGTERM or SIGINT, or once the decision loop has ended.

    kopf looks for the kind only once, and an API server that has just started may not list it
    yet. kopf would then run on and watch nothing, so it is started again.
    """
    wait_seconds = _FIRST_WAIT_SECONDS
    while not await _run_kopf(client, events, deciding, wait_seconds):
        _log.warning(
            "the API server did not list the Bento kind in %d s; asking again", wait_seconds
        )
        wait_seconds = min(2 * wait_seconds, _LONGEST_WAIT_SECONDS)


async def _run_kopf(
    client: Client, events: EventQueue, deciding: Future[None], wait_seconds: float
) -> bool:
    """False if it was stopped because it had not found the kind in time."""
    found = asyncio.Event()
    watching = asyncio.create_task(
        kopf.operator(
            registry=_handlers(client, events, found),
            settings=_kopf_settings(),
            clusterwide=True,
            standalone=True,
        )
    )
    loop = asyncio.get_running_loop()
    deciding.add_done_callback(
        lambda _: loop.is_closed() or loop.call_soon_threadsafe(watching.cancel)
    )
    await asyncio.wait([watching], timeout=wait_seconds)
    timed_out = not (found.is_set() or watching.done())
    if timed_out:
        watching.cancel()
    await asyncio.wait([watching])
    if not watching.cancelled():
        watching.result()
    return not timed_out or deciding.done()


def _handlers(client: Client, events: EventQueue, found: asyncio.Event) -> kopf.OperatorRegistry:
    """Only `on.event`: kopf's other handlers write annotations or finalizers on the object."""
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    def login(**_: Any) -> kopf.ConnectionInfo:
        client.reload_credentials()  # kopf logs in again when its token is refused.
        configuration = client.configuration
        scheme, _space, token = (authorization(configuration) or "").partition(" ")
        return kopf.ConnectionInfo(
            server=without_login(configuration.host),
            ca_path=configuration.ssl_ca_cert,
            insecure=not configuration.verify_ssl,
            scheme=scheme or None,
            token=token or None,
            certificate_path=configuration.cert_file,
            private_key_path=configuration.key_file,
            # kopf logs this address in its errors, so it gets no proxy's password.
            proxy_url=configuration.proxy and without_login(configuration.proxy),
        )

    def is_bentos(resource: kopf.Resource) -> bool:
        wanted = (keys.GROUP, keys.VERSION, BENTOS.plural)
        if matches := (resource.group, resource.version, resource.plural) == wanted:
            found.set()
        return matches

    @kopf.on.event(is_bentos, group=keys.GROUP, version=keys.VERSION, registry=registry)
    async def bento_changed(event: kopf.RawEvent, **_: Any) -> None:
        events.post_bento(event["object"], deleted=event["type"] == "DELETED")

    return registry


def _kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    # An outage of the API server is waited out. Liveness ends one that lasts.
    settings.networking.error_backoffs = (0.5, 1, 1, 2, 2, *[4] * 150)
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.chunk_size = 500
    settings.watching.connect_timeout = 10
    settings.watching.server_timeout = 240
    settings.watching.client_timeout = 270
    return settings
