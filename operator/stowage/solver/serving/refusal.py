"""Why a layout does not work, in numbers, and the nearest settings that do."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator

from stowage.api.figures import format_number
from stowage.api.traffic import MAX_REPLICAS, Autoscale
from stowage.solver.advice import Remedy, works_with
from stowage.solver.fabric import Fabric
from stowage.solver.serving.estimate import Estimate, estimate
from stowage.solver.serving.job import Job
from stowage.solver.serving.layout import Layout
from stowage.solver.serving.layout_faults import layout_fault
from stowage.solver.serving.layouts import unpinned_layouts
from stowage.solver.serving.memory import fullest_gpu, least_gpus
from stowage.solver.solution import GIB, Illegal, Infeasible, TooSlow

_CONTEXT_STEP = 256
_USUAL_NODE_GPUS = 8
# Counts that fill one node in part, or several in whole.
_SUGGESTED_COUNTS = (*range(1, _USUAL_NODE_GPUS), *range(_USUAL_NODE_GPUS, 129, _USUAL_NODE_GPUS))


def shortfall(missed: Estimate) -> str:
    """The check that failed."""
    memory, serving = missed.memory, missed.job.serving
    if memory.fits:
        return _too_slow(missed)
    held = f"{serving.concurrency} x {memory.context}"
    if memory.requests * memory.request_bytes > memory.sequences * memory.sequence_bytes:
        held = f"{missed.job.least_users} x {sum(missed.job.typical_request)}"
    parts = (
        f"weights {memory.weight_bytes / GIB:.1f}, KV cache {memory.cache_bytes / GIB:.1f} for "
        f"{held} tokens, activations {memory.activation_bytes / GIB:.1f}, "
        f"overhead {memory.overhead_bytes / GIB:.1f}, headroom {memory.headroom_bytes / GIB:.1f}"
    )
    return (
        f"the fullest GPU needs {(memory.budget_bytes - memory.spare_bytes) / GIB:.1f} GiB of "
        f"memory ({parts}) and has {memory.budget_bytes / GIB:.1f} GiB at gpuMemoryUtilization "
        f"{serving.gpu_memory_utilization:g}"
    )


def _too_slow(missed: Estimate) -> str:
    if missed.sizing.overload > 1:
        return f"it is too slow for serving.traffic, and carries {_rate_carried(missed)}"
    return " and ".join(
        f"the predicted {format_number(each.predicted_seconds)} s {each.what} is over "
        f"serving.{each.key} of {format_number(each.target_seconds)}"
        for each in missed.missed_targets()
    )


def _best(missed: Estimate) -> str:
    if missed.sizing.overload > 1:
        return _rate_carried(missed)
    load, replicas = missed.sizing.performance, missed.sizing.replicas
    best = f"{format_number(load.first_token_seconds)} s to the first token"
    if missed.job.role and missed.job.role.role == "prefill":  # Their number has no limit.
        return best
    best += f" and {format_number(load.token_seconds)} s per output token" * missed.job.generates
    return best + f" with {replicas} replicas" * (replicas > 1)


def _rate_carried(missed: Estimate) -> str:
    traffic, replicas = missed.job.serving.traffic, missed.sizing.replicas
    assert traffic and traffic.requests_per_second
    rate = format_number(traffic.requests_per_second / missed.sizing.overload)
    carried = f"{rate} requests a second" + f" with {replicas} replicas" * (replicas > 1)
    return carried + " if the targets are ignored" * missed.job.has_targets


def search_size(fabric: Fabric) -> int:
    """Only the search of a server that spans nodes can be as slow as one for training."""
    return fabric.gpus if fabric.nodes > 1 else 0


def refusal(missed: Estimate, fabric: Fabric) -> Infeasible:
    job, cause = missed.job, f"with {missed.layout}, {shortfall(missed)}"

    def remedies() -> Iterator[Remedy]:
        found = _other_split(job, missed.layout, fabric) or _lighter_load(missed, fabric)
        if not found and not missed.memory.fits:
            found = _other_count(job, (n for n in _SUGGESTED_COUNTS if n > fabric.gpus), fabric)
        return iter(found)

    advice = works_with(cause, remedies, "it needs more or better GPUs", search_size(fabric))
    if missed.memory.fits:
        return TooSlow(advice, missed.slowness, _best(missed))
    return Infeasible(advice)


def illegal_layout(job: Job, wanted: Layout, fabric: Fabric) -> Illegal:
    """Why the engine would refuse `wanted`, and the nearest layout that is legal and works."""
    counts = sorted(set(_SUGGESTED_COUNTS) - {fabric.gpus}, key=lambda n: abs(n - fabric.gpus))
    remedies = _other_split(job, wanted, fabric) or _other_count(job, counts, fabric)
    cause = f"{wanted} is not legal: {layout_fault(job, wanted)}"
    if not unpinned_layouts(job, fabric.gpus, fabric.nodes):
        staged = Layout(pipeline=fabric.gpus)
        faults = dict.fromkeys(layout_fault(job, each) or "" for each in (wanted, staged))
        cause = f"no split of {fabric.gpus} GPUs is legal: {', and '.join(faults)}"
    return Illegal(
        works_with(cause, lambda: iter(remedies), f"tensor can be {_legal_tensors(job)}")
    )


def _legal_tensors(job: Job) -> str:
    degrees = range(1, max(job.model.heads, _USUAL_NODE_GPUS) + 1)
    experts = (Layout(n, expert=expert) for n in degrees for expert in (1, n))
    legal = dict.fromkeys(each.tensor for each in experts if not layout_fault(job, each))
    return ", ".join(map(str, legal))


def _other_split(job: Job, wanted: Layout, fabric: Fabric) -> list[Remedy]:
    """A layout of the same GPUs that the pins ruled out."""
    layouts = unpinned_layouts(job, fabric.gpus, fabric.nodes)
    layouts.sort(key=lambda each: (each.pipeline, abs(math.log(each.tensor / wanted.tensor))))
    working = next((each for each in layouts if _works(job, each, fabric)), None)
    return [Remedy(str(working), _pinning(working))] if working else []


def _pinning(layout: Layout) -> dict[str, object]:
    degrees = {f"parallelism.{name}": degree for name, degree in vars(layout).items()}
    return {**degrees, "resources.gpu": layout.gpus}


def _lighter_load(missed: Estimate, fabric: Fabric) -> list[Remedy]:
    serving = missed.job.serving

    def works(**changes: int) -> bool:
        return _works(missed.job.with_serving(**changes), missed.layout, fabric)

    def longest_context(concurrency: int) -> int:
        if missed.memory.fits:
            return 0
        return _CONTEXT_STEP * _largest(
            missed.memory.context // _CONTEXT_STEP,
            lambda steps: works(max_context=steps * _CONTEXT_STEP, stated_concurrency=concurrency),
        )

    remedies = _less_traffic_each(missed)
    if most := _largest(serving.concurrency, lambda each: works(stated_concurrency=each)):
        remedies.append(Remedy.setting({"serving.concurrency": most}))
    if context := longest_context(serving.concurrency):
        remedies.append(Remedy.setting({"serving.maxContext": context}))
    if not remedies and (context := longest_context(1)):
        remedies.append(Remedy.setting({"serving.concurrency": 1, "serving.maxContext": context}))
    return remedies


def _less_traffic_each(missed: Estimate) -> list[Remedy]:
    """More replicas, or less traffic."""
    job, most = missed.job, missed.job.replicas[1]
    if (traffic := job.serving.traffic) is None:
        return []
    sizing, remedies = missed.sizing, []
    if traffic.requests_per_second:
        key, load = "requestsPerSecond", traffic.requests_per_second
        capacity = sizing.max_requests_per_second
    else:
        key, load = "concurrentRequests", traffic.concurrent_requests or 1
        capacity = sizing.max_concurrent_requests
    needed = math.ceil(load / capacity) if capacity else 0
    if most < needed <= MAX_REPLICAS:
        words = f"{needed} replicas" if job.replicas[0] == most else f"maxReplicas: {needed}"
        scaled = {"autoscale": Autoscale(min_replicas=job.replicas[0], max_replicas=needed)}
        remedies.append(Remedy(words, scaled))
    if most < needed:
        carried = round(most * capacity, 6)
        words = f"serving.traffic.{key}: {format_number(carried, 9, grouped=False)}"
        remedies.append(Remedy(words, {"serving.traffic": {key: carried}}))
    return remedies


def _other_count(job: Job, counts: Iterable[int], fabric: Fabric) -> list[Remedy]:
    """Only memory is checked here, since the links among GPUs that were not offered are unknown."""
    least = least_gpus(job, fabric.device)
    for gpus in (each for each in counts if each >= least):
        for layout in unpinned_layouts(job, gpus, math.ceil(gpus / _USUAL_NODE_GPUS)):
            if fullest_gpu(job, layout, fabric.device).fits:
                text = f"{layout} on {gpus} GPU{'s' * (gpus > 1)}"
                return [Remedy(text, _pinning(layout))]
    return []


def _works(job: Job, layout: Layout, fabric: Fabric) -> bool:
    if not fullest_gpu(job, layout, fabric.device).fits:
        return False
    return not (job.has_targets or job.serving.traffic) or estimate(job, layout, fabric).works


def _largest(limit: int, works: Callable[[int], bool]) -> int:
    """The largest of 1 to `limit` that works, or 0."""
    if not limit or not works(1):
        return 0
    return bisect_left(range(1, limit + 1), True, key=lambda each: not works(each))
