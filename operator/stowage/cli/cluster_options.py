"""kubectl's options for choosing a cluster and a namespace, and reading the cluster they name."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stowage.cli.output import KubeconfigOption as KubeconfigOption
from stowage.errors import InputError, StowageError

if TYPE_CHECKING:
    from stowage.api.bento import Bento
    from stowage.kube.client import Client
    from stowage.lifecycle.simulator import LiveCluster
    from stowage.placement.cluster.state import ClusterState

NamespaceOption = Annotated[
    str | None, typer.Option("--namespace", "-n", help="The namespace. By default, the context's.")
]
AllNamespacesOption = Annotated[
    bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")
]
ContextOption = Annotated[
    str | None, typer.Option("--context", help="The kubeconfig's context to use.")
]
ClusterFileOption = Annotated[
    Path | None,
    typer.Option("--cluster", metavar="FILE", help="Read a cluster file, not the live cluster."),
]


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """A spinner on standard error, if that is a terminal. It leaves nothing behind."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(activity)):
        yield


def check_scope(namespace: str | None, *, all_namespaces: bool) -> None:
    if namespace and all_namespaces:
        raise InputError("give only one of --namespace and --all-namespaces")


def namespace_for(
    namespace: str | None,
    kubeconfig: Path | None,
    context: str | None,
    *,
    all_namespaces: bool = False,
) -> str:
    """Empty for all. Call it after a `Client` was made, which checks the kubeconfig."""
    from stowage.kube.namespaces import default_namespace

    check_scope(namespace, all_namespaces=all_namespaces)
    return "" if all_namespaces else namespace or default_namespace(kubeconfig, context)


def read_live(
    client: "Client", namespaces: Collection[str]
) -> tuple["ClusterState", "LiveCluster"]:
    from stowage.cache.read_once import read_once
    from stowage.inspection.releases import empty_cluster, installed_release
    from stowage.kube.client import ApiError

    try:
        with progress("Reading the cluster"):
            release = installed_release(client)
            cluster, live = read_once(client, empty_cluster(release), namespaces)
            return cluster, replace(live, gpu_runtime_class=release.gpu_runtime_class)
    except ApiError as error:
        if error.status == 404:
            raise InputError("Stowage is not installed in this cluster") from error
        raise


def cluster_for(
    cluster_file: Path | None,
    kubeconfig: Path | None,
    context: str | None,
    *,
    bentos: Collection["Bento"] = (),
    namespace: str | None = None,
    instead: str = "--cluster FILE",
) -> tuple["ClusterState", "LiveCluster | None"]:
    """The cluster in the file if there is one, and otherwise the live one.

    `bentos` are to be planned on it. Those that state no namespace go into `namespace`.
    """
    if cluster_file:
        from stowage.files.cluster import read_cluster

        if kubeconfig or context:
            raise InputError("--cluster reads a file, so it takes no --kubeconfig or --context")
        with progress(f"Reading {cluster_file}"):
            return read_cluster(cluster_file), None

    from stowage.kube.client import Client

    try:
        client, usual = Client(kubeconfig, context), namespace_for(namespace, kubeconfig, context)
        return read_live(client, {each.metadata.namespace or usual for each in bentos})
    except StowageError as error:
        hint = f"To work without a cluster, use {instead}."
        raise InputError(f"{str(error).rstrip('.')}. {hint}") from error


def in_namespace(bentos: Iterable["Bento"], namespace: str) -> list["Bento"]:
    """As `kubectl apply` would store them: in `namespace`, unless they state their own."""
    from msgspec.structs import replace

    by_key = {}
    for bento in bentos:
        metadata = replace(bento.metadata, namespace=bento.metadata.namespace or namespace)
        applied = replace(bento, metadata=metadata)
        if applied.key in by_key:
            raise InputError(
                f"two Bentos would both be {applied.key}, since one states no namespace"
            )
        by_key[applied.key] = applied
    return list(by_key.values())
