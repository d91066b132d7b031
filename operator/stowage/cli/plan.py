"""`stowage plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stowage.cli.cluster_options import (
    ContextOption,
    NamespaceOption,
    cluster_for,
    in_namespace,
    namespace_for,
)
from stowage.cli.output import Format, KubeconfigOption, OutputOption, print_faults
from stowage.errors import InputError

if TYPE_CHECKING:
    from stowage.api.bento import Bento
    from stowage.placement.cluster.state import ClusterState


def plan(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Bentos, BentoML or Yatai files, a config.json, or folders; - is standard input."
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Size this Hugging Face model for serving. Repeatable."),
    ] = None,
    cluster: Annotated[
        Path | None, typer.Option(help="Plan against a cluster file, or kubectl's saved output.")
    ] = None,
    local: Annotated[bool, typer.Option("--local", help="Plan against this machine.")] = False,
    each: Annotated[
        bool, typer.Option("--each", help="Take each Bento alone, to see which can run.")
    ] = False,
    in_order: Annotated[
        bool, typer.Option("--in-order", help="Take the Bentos one at a time, as given.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the runners-up, memory and time of each choice.")
    ] = False,
    render: Annotated[
        bool, typer.Option("--render", help="Print the workloads and Services instead.")
    ] = False,
    runtime_image: Annotated[
        str | None,
        typer.Option(metavar="IMAGE", help="With --render: copy stowage.runtime from this image."),
    ] = None,
    namespace: NamespaceOption = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Format.TABLE,
) -> None:
    """Show where Bentos would go, without writing. Exits with 1 if one cannot be placed.

    On a live cluster it sees quotas, disruption budgets and the queue, and says whom each Bento
    would preempt.
    """
    from stowage.cli.lookups import folder_warnings, look_up
    from stowage.cli.plan_view import print_manifests, print_plan
    from stowage.files.inputs import read_inputs
    from stowage.launch.options import LaunchOptions
    from stowage.lifecycle.plan import AS_INSTALLED
    from stowage.lifecycle.plan import plan as plan_bentos
    from stowage.placement.search.refusal import Reason

    if not files and not model:
        raise InputError("give a FILE or --model ID")
    if sum(map(bool, (cluster, local, kubeconfig or context))) > 1:
        raise InputError("give only one of --cluster, --local and --kubeconfig or --context")
    if each and in_order:
        raise InputError("give only one of --each and --in-order")
    if render and explain:
        raise InputError("give only one of --render and --explain")
    if runtime_image and not render:
        raise InputError("--runtime-image needs --render")
    inputs = read_inputs(files or (), model or ())
    state, live = (
        (_this_machine(), None)
        if local
        else cluster_for(
            cluster,
            kubeconfig,
            context,
            bentos=inputs.bentos,
            namespace=namespace,
            instead="--cluster FILE or --local",
        )
    )
    usual = namespace_for(None, kubeconfig, context) if live else ""
    bentos = _as_applied(inputs.bentos, namespace, usual)
    inputs.add_settings_to(state)
    launch = LaunchOptions(runtime_image=runtime_image) if render else AS_INSTALLED
    launch = live.installed(launch) if live else launch
    configs = look_up(bentos)
    result = plan_bentos(
        bentos,
        state,
        each=each,
        in_order=in_order,
        explain=explain,
        configs=configs,
        live=live,
        launch=launch,
    )
    if render:
        print_manifests(result, list(result.render(launch)), output)
    else:
        print_plan(result, output, explain=explain, alone=bentos if each else ())
    print_faults(inputs.warnings + folder_warnings(bentos, configs), inputs.problems)
    reasons = {refusal.reason for _, refusal in result.unplaced}
    raise typer.Exit(2 if inputs.problems or Reason.INVALID in reasons else int(bool(reasons)))


def _this_machine() -> "ClusterState":
    import platform

    from stowage.hardware.discovery import discover
    from stowage.placement.cluster.simulation import cluster_of_machines

    return cluster_of_machines({platform.node().lower() or "localhost": discover()})


def _as_applied(bentos: list["Bento"], given: str | None, usual: str) -> list["Bento"]:
    """As with `kubectl apply`, the file and the flag must not name different namespaces."""
    for name, stated in ((each.metadata.name, each.metadata.namespace) for each in bentos):
        if given and stated and given != stated:
            raise InputError(f"{name} is in the namespace {stated}, but -n says {given}")
    return in_namespace(bentos, given or usual)
