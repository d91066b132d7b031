"""Reads what `stowage report` shows: the cluster, its Bentos, and a plan for those in files."""

from datetime import UTC, datetime
from pathlib import Path

from stowage.api.figures import plural
from stowage.cli.cluster_options import cluster_for, in_namespace, namespace_for
from stowage.cli.lookups import look_up
from stowage.files.inputs import Inputs
from stowage.lifecycle.plan import plan as plan_bentos
from stowage.report.content import Content, Waiting, specs_of, waiting_by_status


def read_content(
    inputs: Inputs,
    cluster: Path | None,
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
    all_namespaces: bool,
) -> Content:
    """The Bentos in `inputs` are shown whatever their namespace."""
    state, live = cluster_for(
        cluster, kubeconfig, context, bentos=inputs.bentos, namespace=namespace
    )
    usual = namespace_for(namespace, kubeconfig, context) if live else namespace or ""
    bentos = in_namespace(inputs.bentos, usual)
    stored = live.bentos if live else ()
    if cluster:
        source = f"The cluster in {cluster.name}"
    else:
        namespace = namespace_for(namespace, kubeconfig, context, all_namespaces=all_namespaces)
        source = f"{context or 'The live cluster'} at {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    source += f", namespace {namespace}" if namespace else ""
    source += f", with a plan for {plural(len(bentos), 'Bento')}" if bentos else ""

    inputs.add_settings_to(state)
    configs = look_up(bentos)
    plan = plan_bentos(bentos, state, configs=configs, live=live)

    planned = {(each.namespace, each.metadata.name) for each in bentos}
    placements = [
        each
        for each in state.placements.values()
        if namespace in (None, "", each.metadata.namespace)
        or (each.metadata.namespace, each.spec.bento) in planned
    ]
    waiting = [
        each
        for each in waiting_by_status(stored)
        if namespace in ("", each.namespace) and (each.namespace, each.name) not in planned
    ]
    waiting += [
        Waiting(bento.namespace, bento.metadata.name, refusal.reason, refusal.message)
        for bento, refusal in plan.unplaced
    ]
    return Content(source, state, placements, specs_of([*bentos, *stored], configs), waiting)
