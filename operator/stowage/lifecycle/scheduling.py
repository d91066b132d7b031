"""Runs `Schedule` actions: calls `schedule`, checks its answer with a dry run, and stores it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from msgspec import structs

from stowage.api.bento import BentoSpec
from stowage.api.placement import BentoPlacement
from stowage.api.roles import DECODE, PREFILL, role_of
from stowage.errors import InputError
from stowage.launch.render import render_replica
from stowage.launch.router import router_spec
from stowage.lifecycle.actions import Option, Schedule
from stowage.lifecycle.download_status import DOWNLOAD_REASONS
from stowage.lifecycle.executor import Environment
from stowage.lifecycle.layout_lock import kept_note, locked
from stowage.lifecycle.roles import for_role
from stowage.lifecycle.state import BentoState
from stowage.placement.request.roles import decode_spec, prefill_spec
from stowage.placement.scheduler.nvlink_domain import without_compute_domain
from stowage.placement.scheduler.quota import as_if_deleted
from stowage.placement.scheduler.request import Admit, Preempt, ReplicaRequest, ScaleUp, Wait
from stowage.placement.scheduler.schedule import schedule
from stowage.placement.search.refusal import Reason, Refusal

# After this many, other Bentos are reconciled before this one goes on.
MAX_PLACEMENTS_PER_RECONCILE = 50


def spec_to_schedule(state: BentoState, env: Environment) -> BentoSpec | Refusal:
    """The spec with its template as admission leaves it, and with a training layout kept."""
    assert state.spec is not None
    try:
        return locked(env.as_admitted(state.spec, state.bento.namespace), state.layout)
    except InputError as error:
        return Refusal(Reason.INVALID, str(error))


def request_for(state: BentoState, index: int, spec: BentoSpec, option: Option) -> ReplicaRequest:
    return ReplicaRequest(
        bento=state.bento,
        revision=state.revision,
        index=index,
        spec=spec,
        priority=state.priority,
        entry=state.entry,
        now=state.now,
        peers=[each.placement for each in state.current],
        avoid=state.attempts.avoided(index, state.now),
        earlier_run_seconds=state.attempts.used_seconds(index),
        replaces=option.replaces,
        yields=option.yields,
        free_only=option.free_only,
    )


def try_options(
    state: BentoState, action: Schedule, spec: BentoSpec, env: Environment
) -> BentoPlacement | Refusal:
    if state.split and isinstance(state.first_decode, Refusal):
        return state.first_decode
    own = _spec_for_role(state, action.index, spec, env)
    outcome = own if isinstance(own, Refusal) else _try_in_turn(state, action, own, env)
    if not isinstance(outcome, Refusal):
        state.first_decode, state.split_note = None, ""
        return outcome
    outcome = for_role(action.index, outcome)
    if state.layout and outcome.reason is Reason.NO_MATCH:
        outcome = outcome.noting(kept_note(state.layout))
    return outcome.noting(f"{state.split_note}.") if state.split_note else outcome


def _spec_for_role(
    state: BentoState, index: int, spec: BentoSpec, env: Environment
) -> BentoSpec | Refusal:
    if not (role := role_of(index)):
        return spec
    assert state.spec is not None
    assert not isinstance(state.first_decode, Refusal)
    peers = [each.placement.spec for each in state.replicas if state.is_current(each)]
    if role == DECODE:
        return decode_spec(spec, peers, state.first_decode)
    if role == PREFILL:
        return prefill_spec(spec, peers) or Refusal(Reason.BUSY, "It waits for a decode replica.")
    namespace, name = state.bento.namespace, state.bento.metadata.name
    try:
        return env.as_admitted(router_spec(state.spec, namespace, name, ""), namespace)
    except InputError as error:
        return Refusal(Reason.INVALID, str(error))


def _try_in_turn(
    state: BentoState, action: Schedule, spec: BentoSpec, env: Environment
) -> BentoPlacement | Refusal:
    first, *others = action.options
    outcome = place(state, request_for(state, action.index, spec, first), env)
    for option in others:
        if not isinstance(outcome, Refusal) or outcome.reason in DOWNLOAD_REASONS:
            break
        request = request_for(state, action.index, spec, option)
        if option.must_also_fit is not None:
            lacks_resources = outcome.reason in (Reason.BUSY, Reason.WAITING_FOR_NODES)
            if not (lacks_resources and _all_fit(request, option.must_also_fit, env)):
                break
        outcome = place(state, request, env)
    return outcome


def place(state: BentoState, request: ReplicaRequest, env: Environment) -> BentoPlacement | Refusal:
    decision = env.executor.schedule(request)
    if isinstance(decision, Wait):
        state.requeue(decision.retry_at)
        return env.executor.fetch_model(state, request, decision) or decision.refusal
    needs_domain = decision.placement.spec.multi_node_nvlink == "ComputeDomain"
    if needs_domain and not env.reads.serves_compute_domains():
        decision = replace(decision, placement=without_compute_domain(decision.placement))
    if state.split_note:
        decision = replace(decision, placement=_noting(decision.placement, state.split_note))
    if refusal := _dry_run(state, request, decision, env):
        return refusal
    if waiting := env.executor.fetch_model(state, request, decision):
        return waiting
    if isinstance(decision, ScaleUp):
        state.requeue(decision.retry_at)
        return env.executor.request_nodes(request, decision)
    return env.executor.create_placement(state, decision)


def _noting(placement: BentoPlacement, note: str) -> BentoPlacement:
    spec = structs.replace(placement.spec, warnings=(note, *placement.spec.warnings))
    return structs.replace(placement, spec=spec)


def _dry_run(
    state: BentoState, request: ReplicaRequest, decision: Admit | ScaleUp, env: Environment
) -> Refusal | None:
    assert state.spec is not None
    if state.spec.template is None:
        # A Bento that creates no pods must not preempt with a class that its pods could not have.
        if isinstance(decision, Preempt) and state.priority.name:
            return env.reads.check_priority_class(state.bento.namespace, state.priority.name)
        return None
    try:
        workload = render_replica(state.spec, decision.placement, env.launch)[-1]
    except InputError as error:
        return Refusal(Reason.INVALID, str(error))
    return env.reads.check_workload(workload, request, decision.placement)


def _all_fit(request: ReplicaRequest, others: Sequence[int], env: Environment) -> bool:
    """Several old replicas may be deleted for one new one only if the rollout can then finish."""
    cluster = env.cluster
    alone = replace(request, replaces=(), yields=(), free_only=True)
    with ExitStack() as stack:
        for key in request.leaving:
            stack.enter_context(as_if_deleted(cluster.placements[key], cluster))
        for index in (request.index, *others):
            decision = schedule(replace(alone, index=index), cluster, env.policy)
            if not isinstance(decision, Admit):
                return False
            stack.enter_context(cluster.including(decision.placement))
    return True
