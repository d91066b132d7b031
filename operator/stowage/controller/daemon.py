"""Runs the decision loop and kopf side by side, and ends both if either ends."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from stowage.cache.initial_list import InitialList
from stowage.controller.health import Health
from stowage.controller.loop import Controller
from stowage.controller.settings import Settings
from stowage.errors import StowageError
from stowage.kube.client import ApiError, Client
from stowage.kube.kinds import BENTOS
from stowage.kube.lease import Lease


def run_controller(
    client: Client, lease: Lease, health: Health, settings: Settings, initial_list: InitialList
) -> None:
    """Returns on SIGTERM or SIGINT. It raises if either the loop or kopf fails."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    client.write_only_while(lambda: lease.held and not stop.is_set())
    controller = Controller(client, lease, health, stop, settings)
    try:
        client.get(BENTOS.path(), {"limit": 1})
    except ApiError as error:
        if error.status != 404:
            raise
        raise StowageError("the cluster has no Bento CRD; install the chart first") from error
    try:
        _run_with_kopf(client, controller, initial_list, stop)
    finally:
        lease.release()


def _run_with_kopf(
    client: Client, controller: Controller, initial_list: InitialList, stop: threading.Event
) -> None:
    with ThreadPoolExecutor(1) as pool:
        deciding = pool.submit(controller.run, initial_list)
        try:
            # kopf takes a good part of a second to import, and the first decisions do not need it.
            while not (controller.warm.wait(0.1) or deciding.done()):
                pass
            import asyncio

            from stowage.controller.handlers import watch_bentos

            if not deciding.done():
                asyncio.run(watch_bentos(client, controller.events, deciding))
        finally:
            stop.set()
        deciding.result()
