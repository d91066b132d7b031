"""`stowage controller`."""

from pathlib import Path
from typing import Annotated

import typer

from stowage.cli.daemon_logging import LogFormat, LogFormatOption, start_logging
from stowage.cli.output import KubeconfigOption
from stowage.errors import InputError


def controller(
    kubeconfig: KubeconfigOption = None,
    start_timeout: Annotated[
        float,
        typer.Option(min=1, help="Seconds to create a replica's pods, and to bind them."),
    ] = 120,
    fence_timeout: Annotated[
        float,
        typer.Option(min=0, help="Seconds that a Job waits for old pods, past their grace period."),
    ] = 300,
    node_grace: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="Seconds that a running pod's node may be not ready, or short of a GPU. "
            "By default, the pod's toleration, or 15 for a GPU.",
        ),
    ] = None,
    topology_level: Annotated[
        list[str] | None,
        typer.Option(help="A node label for a block or rack. Repeat it, widest first."),
    ] = None,
    rdma_resource: Annotated[
        list[str] | None,
        typer.Option(help="A node resource that gives pods RDMA; * is a wildcard. Repeat it."),
    ] = None,
    runtime_image: Annotated[
        str | None, typer.Option(help="Stowage's image, from which pods get stowage.runtime.")
    ] = None,
    gpu_runtime_class: Annotated[
        str | None, typer.Option(help="The default runtime class of pods with NVIDIA GPUs.")
    ] = None,
    node_pools: Annotated[
        Path | None,
        typer.Option(help="A cluster file of what an autoscaler could add, each with a maxCount."),
    ] = None,
    scale_up_timeout: Annotated[
        float, typer.Option(min=1, help="Seconds without a new node before the next pool is tried.")
    ] = 1200,
    placeholder_image: Annotated[
        str, typer.Option(help="A non-root image with `sleep`, for pods that ask for nodes.")
    ] = "stowage",
    crash_logs: Annotated[
        bool, typer.Option(help="Save a failed attempt's last log lines in a Secret.")
    ] = True,
    scrape_interval: Annotated[
        float,
        typer.Option(min=0.1, max=300, help="Seconds between scrapes of an autoscaled engine."),
    ] = 15,
    scrape_network: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CIDR",
            envvar="STOWAGE_SCRAPE_NETWORK",
            help="Scrape only pods in this network. Repeat it.",
        ),
    ] = None,
    metrics_address: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Where to serve /metrics, /healthz and /readyz."),
    ] = None,
    lease: Annotated[
        str, typer.Option(metavar="NAMESPACE/NAME", help="The Lease that elects the leader.")
    ] = "stowage-system/stowage-controller",
    lease_seconds: Annotated[
        int, typer.Option(min=2, help="Seconds until an unrenewed Lease expires.")
    ] = 15,
    identity: Annotated[
        str | None,
        typer.Option(
            help="A unique name, so that a restarted controller regains its Lease at once."
        ),
    ] = None,
    stall_timeout: Annotated[
        float, typer.Option(min=2, help="Seconds without progress after which /healthz fails.")
    ] = 300,
    log_format: LogFormatOption = LogFormat.TEXT,
) -> None:
    """Place and run the cluster's Bentos, until stopped. Of several controllers, one leads."""
    from ipaddress import ip_network

    from stowage.controller.process import configure_process

    try:
        networks = tuple(map(ip_network, scrape_network or ()))
    except ValueError as error:
        raise InputError(f"--scrape-network: {error}") from error
    namespace, _, name = lease.partition("/")
    if not (namespace and name):
        raise InputError(f"--lease takes NAMESPACE/NAME, not {lease!r}")
    configure_process()
    start_logging(log_format)

    from stowage.cache.initial_list import InitialList
    from stowage.kube.client import Client

    client = Client(kubeconfig)
    initial_list = InitialList(client)

    from stowage.controller.daemon import run_controller
    from stowage.controller.endpoints import serve_endpoints
    from stowage.controller.health import Health
    from stowage.controller.metrics import register_metrics
    from stowage.controller.settings import Scraping, Settings
    from stowage.files.fleet import read_node_pools
    from stowage.hub.files import public_endpoint
    from stowage.kube.lease import Lease
    from stowage.launch.options import LaunchOptions
    from stowage.lifecycle.timeouts import Timeouts
    from stowage.placement.nodes.rdma import DEFAULT_RDMA_RESOURCES
    from stowage.placement.nodes.topology import DEFAULT_LEVELS

    settings = Settings(
        scraping=Scraping(interval_seconds=scrape_interval, networks=networks),
        timeouts=Timeouts(
            start_seconds=start_timeout, fence_seconds=fence_timeout, node_grace_seconds=node_grace
        ),
        topology_levels=tuple(topology_level or DEFAULT_LEVELS),
        rdma_resources=tuple(rdma_resource or DEFAULT_RDMA_RESOURCES),
        launch=LaunchOptions(runtime_image=runtime_image, gpu_runtime_class=gpu_runtime_class),
        node_pools=read_node_pools(node_pools) if node_pools else (),
        scale_up_seconds=scale_up_timeout,
        placeholder_image=placeholder_image,
        hub_endpoint=public_endpoint(),
        crash_logs=crash_logs,
    )
    health = Health(stall_timeout)
    register_metrics(client)
    if metrics_address:
        serve_endpoints(metrics_address, health)
    # The Lease has its own client, because the controller's blocks writes until it leads.
    election = Lease(Client(kubeconfig), namespace, name, seconds=lease_seconds, identity=identity)
    run_controller(client, election, health, settings, initial_list)
