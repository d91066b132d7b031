"""Candidate edits for a waiting Bento. `remedies` checks which of them would place it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict

from stowage.api.base import to_data
from stowage.api.bento import BentoSpec
from stowage.api.figures import format_number
from stowage.api.job import Training
from stowage.api.node import Taint
from stowage.api.quantity import format_amount
from stowage.api.sharing import Sharing
from stowage.api.traffic import MAX_REPLICAS, Traffic
from stowage.hardware import catalog
from stowage.placement.cluster.snapshot import Snapshot
from stowage.placement.nodes.node_info import NodeInfo
from stowage.placement.request.node_filters import Constraints
from stowage.placement.request.template import likely_gpu_resource, read_template
from stowage.solver.serving.job import DEFAULT_CONTEXT

Patch = dict[str, Any]

_MAX_STEPS = 12
_MIN_CONTEXT = 1024
_MIN_SEQUENCE = 256
# Factors by which a time target is relaxed.
_STRETCHES = (1.1, 1.25, 1.5, 2, 3, 5, 10, 30, 100)
_SHARING_LOSSES: tuple[tuple[float, set[Sharing]], ...] = (
    (0.2, {"mig"}),
    (0.3, {"mps"}),
    (0.35, {"mig", "mps"}),
    (0.4, {"timeSlice"}),
    (0.45, {"mig", "timeSlice"}),
)


@dataclass(frozen=True)
class Change:
    """`patch` is a merge patch of the spec.

    `loss` orders changes: it runs from 0, if the workload stays what it was, to 1. For an amount
    it is the share that is given up.
    """

    summary: str
    patch: Patch
    loss: float


@dataclass(frozen=True)
class ChangeSeries:
    """Changes of one kind, smallest first. If `monotone`, they can be searched by bisection."""

    steps: Sequence[Any]
    change: Callable[[Any], Change]
    monotone: bool = False


def change_series(spec: BentoSpec, snapshot: Snapshot) -> list[ChangeSeries]:
    kinds = (_gpus(spec, snapshot), _types(spec, snapshot), _amounts(spec), _work(spec))
    found = [*(each for kind in kinds for each in kind), *_node_rules(spec, snapshot), _pins(spec)]
    return [series for series in found if series.steps]


def merged(base: Any, patch: Any, *, keep_nulls: bool = False) -> Any:
    """Applies a JSON merge patch. With `keep_nulls` it joins two patches into one."""
    if not isinstance(patch, dict):
        return patch
    result = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        result[key] = merged(result.get(key), value, keep_nulls=keep_nulls)
        if value is None and not keep_nulls:
            del result[key]
    return result


def _nested(path: str, value: object) -> Patch:
    first, _, rest = path.partition(".")
    return {first: _nested(rest, value) if rest else value}


def _set(path: str, value: object, loss: float, old: object = None) -> Change:
    summary = f"Change {path} from {old} to {value}" if old else f"Set {path} to {value}"
    return Change(f"Remove {path}" if value is None else summary, _nested(path, value), loss)


def _of(*changes: Change) -> ChangeSeries:
    return ChangeSeries(changes, lambda change: change)


def _lower(path: str, old: float, steps: Sequence[float], *, monotone: bool = True) -> ChangeSeries:
    return ChangeSeries(steps, lambda new: _set(path, new, 1 - new / old, old), monotone)


def _gpus(spec: BentoSpec, snapshot: Snapshot) -> Iterator[ChangeSeries]:
    resources = spec.resources
    if resources.gpu:
        most = min(resources.gpu - 1, sum(host.wiring.gpus for host in snapshot))
        usual = [count for count in range(most, 0, -1) if count <= 8 or count % 8 == 0]
        counts = usual[:_MAX_STEPS] + [n for n in usual[_MAX_STEPS:] if n.bit_count() == 1]
        yield _lower("resources.gpu", resources.gpu, counts, monotone=False)
        if spec.serving or spec.training:
            summary = "Remove resources.gpu, so that Stowage chooses the count"
            yield _of(Change(summary, _nested("resources.gpu", None), 0.2))
    if resources.max_gpu:
        yield _of(_set("resources.maxGpu", None, 0.15))
    if resources.gpus_per_pod:
        yield _of(_set("resources.gpusPerPod", None, 0.1))
    elif resources.gpu:
        sizes = [size for size in (8, 4, 2, 1) if size < resources.gpu and not resources.gpu % size]
        yield _of(*(_set("resources.gpusPerPod", size, 0.3) for size in sizes))


def _types(spec: BentoSpec, snapshot: Snapshot) -> Iterator[ChangeSeries]:
    resources = spec.resources
    yield from _parts(spec, snapshot)
    if resources.gpu_models:
        yield _of(_set("resources.gpuModels", None, 0.25))
    if resources.gpu_type:
        old = catalog.find_type(resources.gpu_type)
        cards = (pool.device.card for pool in snapshot.pools() if pool.devices)
        sizes = {card.key: card.memory_gb for card in cards if card}
        changes = [
            _set("resources.gpuType", key, max(0.1, 1 - sizes[key] / old.memory_gb), old.key)
            for key in sorted(sizes, key=lambda key: -sizes[key])
            if old and key != old.key
        ]
        yield _of(*changes, _set("resources.gpuType", None, 0.9))


def _parts(spec: BentoSpec, snapshot: Snapshot) -> Iterator[ChangeSeries]:
    """Each way of sharing that the cluster offers, the best isolated first."""
    stated = spec.resources.gpu_sharing
    offered = [pool.part.kinds for pool in snapshot.part_pools() if pool.part]
    unsized = not (spec.model or spec.resources.gpu_memory)
    note = " (and resources.gpuMemory, or it takes the smallest part)" * unsized
    for loss, kinds in _SHARING_LOSSES:
        if kinds in offered and not kinds.issubset(stated):
            wider = [*stated, *sorted(kinds.difference(stated))]
            summary = f"Set resources.gpuSharing to [{', '.join(wider)}]{note}"
            yield _of(Change(summary, _nested("resources.gpuSharing", wider), loss))
    if memory_mib := spec.resources.gpu_memory_mib():
        pools = (pool for pool in (*snapshot.part_pools(), *snapshot.pools()) if pool.devices)
        sizes = {pool.device.memory_mib or memory_mib for pool in pools}
        yield _of(
            *(
                _set("resources.gpuMemory", f"{size}Mi", 1 - size / memory_mib)
                for size in sorted(sizes, reverse=True)
                if size < memory_mib
            )
        )


def _amounts(spec: BentoSpec) -> Iterator[ChangeSeries]:
    for name, amount in spec.resources.amounts().items():
        yield _less(name, amount)
    if limits := spec.autoscale:
        fewer = range(limits.max_replicas - 1, limits.min_replicas - 1, -1)
        yield _lower("autoscale.maxReplicas", limits.max_replicas, fewer)
        yield _lower(
            "autoscale.minReplicas", limits.min_replicas, range(limits.min_replicas - 1, 0, -1)
        )
    else:
        yield _lower("replicas", spec.replicas, range(spec.replicas - 1, 0, -1))
    if spec.surge == "Always":
        yield _of(_set("surge", "WhenPossible", 0.1, spec.surge))


def _less(name: str, amount: int) -> ChangeSeries:
    step, old = 1000 if name == "cpu" else 2**30, format_amount(name, amount)
    return ChangeSeries(
        range((amount - 1) // step * step, 0, -step),
        lambda new: _set(f"resources.{name}", format_amount(name, new), 1 - new / amount, old),
        monotone=True,
    )


def _work(spec: BentoSpec) -> Iterator[ChangeSeries]:
    if spec.training:
        yield _looser("training.targetStepSeconds", spec.training.target_step_seconds)
        yield from _fine_tuning(spec.training) if spec.training.fine_tunes else ()
    if not (serving := spec.serving):
        return
    yield _looser("serving.targetFirstTokenSeconds", serving.target_first_token_seconds)
    yield _looser("serving.targetTokenSeconds", serving.target_token_seconds)
    yield _lower("serving.concurrency", serving.concurrency, range(serving.concurrency - 1, 0, -1))
    if serving.split == "Always":
        yield _of(_set("serving.split", "Auto", 0.1, serving.split))
    elif serving.split == "Never" and serving.target_token_seconds:
        yield _of(_set("serving.split", "Auto", 0.25))
    if serving.traffic:
        yield from _traffic(spec, serving.traffic)
    context = serving.max_context or DEFAULT_CONTEXT
    lengths = range((context - 1) // _MIN_CONTEXT * _MIN_CONTEXT, 0, -_MIN_CONTEXT)
    yield ChangeSeries(
        lengths,
        lambda new: _set("serving.maxContext", new, 1 - new / context, serving.max_context),
        monotone=True,
    )
    if serving.kv_cache_dtype != "fp8":
        yield _of(_set("serving.kvCacheDtype", "fp8", 0.3))
    if spec.model and spec.model.quantization in (None, "none"):
        summary = "Set model.quantization to awq (with an AWQ checkpoint)"
        awq = Change(summary, _nested("model.quantization", "awq"), 0.8)
        yield _of(_set("model.quantization", "fp8", 0.45), awq)


def _traffic(spec: BentoSpec, traffic: Traffic) -> Iterator[ChangeSeries]:
    """More replicas that are smaller, or less traffic."""
    if spec.autoscale:
        most = spec.autoscale.max_replicas
        counts = [most * times for times in (2, 4, 8, 16) if most * times <= MAX_REPLICAS]
        yield _of(*(_set("autoscale.maxReplicas", each, 0.05, most) for each in counts))
    else:
        scaled = _nested("autoscale.maxReplicas", min(MAX_REPLICAS, 16 * max(spec.replicas, 1)))
        yield _of(Change("Set autoscale, so that Stowage chooses the replicas", scaled, 0.05))
    ((key, load),) = to_data(traffic).items()
    lower = (float(f"{load / stretch:.3g}") for stretch in _STRETCHES)
    loads = [int(each) for each in lower if each >= 1] if traffic.concurrent_requests else [*lower]
    yield _lower(f"serving.traffic.{key}", load, loads)


def _fine_tuning(training: Training) -> Iterator[ChangeSeries]:
    """Each of these changes what is learned, so it ranks below most other changes."""
    if training.method == "full" and training.optimizer != "adamw-8bit":
        yield _of(_set("training.optimizer", "adamw-8bit", 0.35, training.optimizer))
    if training.method == "full":
        yield _of(_set("training.method", "lora", 0.55, training.method))
    if training.method != "qlora":
        yield _of(_set("training.method", "qlora", 0.6, training.method))
    length = training.sequence_length
    steps = range((length - 1) // _MIN_SEQUENCE * _MIN_SEQUENCE, 0, -_MIN_SEQUENCE)
    yield ChangeSeries(
        steps, lambda new: _set("training.sequenceLength", new, 1 - new / length / 2, length), True
    )


def _looser(path: str, seconds: float | None) -> ChangeSeries:
    if seconds is None:
        return _of()
    longer = (float(f"{seconds * stretch:.3g}") for stretch in _STRETCHES)
    changes = [_set(path, new, 1 - seconds / new, format_number(seconds, 6)) for new in longer]
    return ChangeSeries([*changes, _set(path, None, 1)], lambda change: change, monotone=True)


def _pins(spec: BentoSpec) -> ChangeSeries:
    pinned = sum(value is not None for value in asdict(spec.parallelism).values())
    singly = (_set(f"parallelism.{key}", None, 0.1) for key in to_data(spec.parallelism))
    return _of(*singly, *([_set("parallelism", None, 0.2)] if pinned > 1 else []))


def _node_rules(spec: BentoSpec, snapshot: Snapshot) -> Iterator[ChangeSeries]:
    if not spec.template:
        return
    pod = read_template(spec)
    rules = Constraints.of(pod, gets_gpus=bool(likely_gpu_resource(spec)))
    where = "template.spec.nodeSelector"
    singly = [
        Change(f"Remove {key}={value} from {where}", _nested(where, {key: None}), 0.15)
        for key, value in rules.selector
    ]
    yield _of(*singly, *([_set(where, None, 0.2)] if len(singly) > 1 else []))
    if rules.affinity:
        yield _of(_set("template.spec.affinity.nodeAffinity", None, 0.2))
    if rules.node_name:
        yield _of(_set("template.spec.nodeName", None, 0.2))
    obstacles = dict.fromkeys(_obstacles(rules, host) for host in snapshot)
    stated = to_data(pod.tolerations) and spec.template["spec"]["tolerations"]
    taints = sorted(filter(None, obstacles), key=len)[:_MAX_STEPS]
    yield _of(*(_tolerating(each, stated) for each in taints))


def _obstacles(rules: Constraints, host: NodeInfo) -> tuple[Taint, ...]:
    """The taints that are worth tolerating."""
    return tuple(
        taint
        for taint in host.node.spec.taints
        if taint.is_hard
        and not taint.is_built_in
        and not rules.tolerates(taint, host.pool.resource)
    )


def _tolerating(taints: Sequence[Taint], stated: list[Any]) -> Change:
    words = " and ".join(f"{each.key}={each.value}".rstrip("=") for each in taints)
    patch = _nested("template.spec.tolerations", [*stated, *to_data(taints)])
    return Change(f"Tolerate the taint {words}", patch, 0.05 * len(taints))
