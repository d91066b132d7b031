"""Every legal way to split a job over some GPUs, before recompute and offload are chosen.

Splits shard over the widest ZeRO group. `with_zero_groups` adds the others where they may win.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeVar

import numpy as np

from stowage.api.job import Training
from stowage.solver.solution import Illegal
from stowage.solver.training import rules
from stowage.solver.training.job import Job, setting
from stowage.solver.training.layouts import Ints, Layouts

# Limits on the search's time and memory. Only tens of thousands of GPUs or sequences reach them.
_MOST_SPLITS = 400_000
_MOST_GRIDS = 2_000
# Counting this many takes some 10 ms.
_MOST_QUICK_CHOICES = 2_000
_GRID = ("tensor", "pipeline", "data", "context")
_DIVIDING = ("expert", "virtual_stages", "micro_batch", "zero_group")

_Option = TypeVar("_Option")
_Rows = Sequence[tuple[int, ...]]


@dataclass(frozen=True)
class Space:
    """`thinned` says that there were too many splits, and `splits` is an even sample of them."""

    splits: Layouts
    thinned: bool


def legal_splits(job: Job, gpus: int) -> Space:
    """Raises Illegal, with the cause, if there is none."""
    sample, thinned = _sample(job, gpus)
    return Space(_product(sample), thinned)


def count_splits(job: Job, gpus: int) -> int:
    """The length of `legal_splits`, without making them."""
    return sum(math.prod(map(len, grid)) for grid in _sample(job, gpus)[0])


def is_slow_to_count(training: Training, gpus: int) -> bool:
    """Grids grow about as the square of the GPUs' divisors, and their options with the batch's."""
    return len(divisors(gpus)) ** 2 * len(divisors(training.global_batch)) > _MOST_QUICK_CHOICES


def _sample(job: Job, gpus: int) -> tuple[list[list[_Rows]], bool]:
    rules.check_pins(job)
    grids = list(_grids(job, gpus))
    tried = _spread(grids, _MOST_GRIDS)
    choices = [each for grid in tried if all(each := _choices(job, *grid))]
    if not choices:
        raise Illegal(_why_none(job, gpus))
    sizes = np.array([[len(options) for options in grid] for grid in choices])
    width = widest = int(sizes.max())
    while width > 2 and np.minimum(sizes, width).prod(axis=1).sum() > _MOST_SPLITS:
        width = width * 3 // 4
    sample = [[_spread(options, width) for options in grid] for grid in choices]
    return sample, width < widest or len(tried) < len(grids)


def with_zero_groups(job: Job, splits: Layouts) -> Layouts:
    """Each split with each ZeRO group. A pinned level means all the ranks, as in the frameworks."""
    support = job.support
    if not support.zero_subgroups or job.pins.zero is not None or job.pins.zero_group:
        return splits
    if support.fixes_experts and job.model.experts:
        return splits
    widest = splits.zero_group[:, None]
    groups = np.array(divisors(int(np.lcm.reduce(splits.zero_group))))
    legal = (widest % groups == 0) & ((groups > 1) | (widest == 1))
    if support.folds_experts and job.model.experts:
        copies = rules.expert_copies(splits.tensor, splits.data * splits.context, splits.expert)
        legal &= copies[:, None] % np.maximum(widest // groups, 1) == 0
    rows, columns = np.nonzero(legal)
    return replace(splits.take(rows), zero_group=groups[columns])


@lru_cache(maxsize=4096)
def divisors(number: int) -> tuple[int, ...]:
    small = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    return tuple(sorted({*small, *(number // each for each in small)}))


def _degrees(job: Job, key: str, whole: int) -> tuple[int, ...]:
    """The values of a degree that must divide `whole`."""
    if pinned := getattr(job.pins, key):
        return () if whole % pinned else (pinned,)
    return divisors(whole) if key in job.support.splits else (1,)


def _grids(job: Job, gpus: int) -> Iterator[tuple[int, int, int, int]]:
    pins, training = job.pins, job.training
    # Ring attention exists only as a fused kernel.
    rings = pins.context or training.attention == "flash"
    for tensor in _degrees(job, "tensor", gpus):
        if rules.tensor_rule(job, tensor):
            continue
        for pipeline in _degrees(job, "pipeline", gpus // tensor):
            if rules.pipeline_rule(job, pipeline):
                continue
            ranks = gpus // (tensor * pipeline)
            for context in _degrees(job, "context", ranks) if rings else (1,):
                data = ranks // context
                if pins.data not in (None, data) or training.global_batch % data:
                    continue
                if not rules.context_rule(job, context):
                    yield tensor, pipeline, data, context


def _choices(job: Job, tensor: int, pipeline: int, data: int, context: int) -> list[_Rows]:
    """Independent groups of options for one grid. Each split takes one from every group."""
    return [
        [(tensor, pipeline, data, context)],
        _schedules(job, pipeline, job.training.global_batch // data),
        _sequence_sharing(job, tensor, context),
        _sharding(job, tensor, pipeline, data, context),
    ]


def _schedules(job: Job, pipeline: int, sequences: int) -> _Rows:
    """Virtual stages and micro-batch. Interleaving needs whole rounds of micro-batches."""
    pins, layers = job.pins, job.model.layers
    if pins.virtual_stages:
        interleavings: tuple[int, ...] = (pins.virtual_stages,)
    elif pipeline > 1 and layers % pipeline == 0:
        interleavings = _degrees(job, "virtual_stages", layers // pipeline)
    else:
        interleavings = (1,)
    return [
        (chunks, size)
        for size in ((pins.micro_batch,) if pins.micro_batch else divisors(sequences))
        if sequences % size == 0
        for chunks in (interleavings if sequences // size % pipeline == 0 else interleavings[:1])
        if chunks == 1 or sequences // size % pipeline == 0
    ]


def _sequence_sharing(job: Job, tensor: int, context: int) -> _Rows:
    offered = tensor > 1 and "sequence_parallel" in job.support.splits
    pinned = job.pins.sequence_parallel
    options = (False, True)[: 1 + offered] if pinned is None else (pinned,)
    return [(each,) for each in options if not rules.sequence_rule(job, each, tensor, context)]


def _sharding(job: Job, tensor: int, pipeline: int, data: int, context: int) -> _Rows:
    """Expert degree, ZeRO level and ZeRO group."""
    pins, support, ranks = job.pins, job.support, data * context
    holders = ranks * (tensor if support.folds_experts else 1)
    widest = data if support.fixes_experts and job.model.experts else ranks
    group = ranks if pins.zero == 0 else pins.zero_group or widest
    if group != ranks and (ranks % group or not support.zero_subgroups):
        return []
    groups = ranks // group if support.folds_experts else 1
    return [
        (expert, zero, group if zero else 1)
        for expert in _degrees(job, "expert", math.gcd(job.model.experts or 1, holders))
        if not rules.expert_rule(job, expert, data)
        and not rules.expert_width_rule(job, tensor, ranks, expert)
        for zero in (support.zero if pins.zero is None else (pins.zero,))
        if not rules.zero_rule(job, zero, pipeline, expert)
        and not rules.group_rule(job, group if zero else 1, data)
        if groups == 1 or not zero or rules.expert_copies(tensor, ranks, expert) % groups == 0
    ]


def _spread(options: Sequence[_Option], width: int) -> Sequence[_Option]:
    """An even sample of at most `width` options. It keeps both ends, which need least memory."""
    if len(options) <= width:
        return options
    return [options[step * (len(options) - 1) // (width - 1)] for step in range(width)]


def _product(choices: list[list[_Rows]]) -> Layouts:
    """Numbers each grid's splits, and reads a number's digits as its option in each group."""
    sizes = np.array([[len(options) for options in grid] for grid in choices])
    counts = sizes.prod(axis=1)
    grid = np.repeat(np.arange(len(choices)), counts)
    number = np.arange(len(grid)) - (counts.cumsum() - counts)[grid]
    columns: list[Ints] = []
    for group, size in enumerate(sizes.T):
        table = np.array([row for each in choices for row in each[group]], dtype=np.int64)
        number, digit = np.divmod(number, size[grid])
        rows = (size.cumsum() - size)[grid] + digit
        columns += [column[rows] for column in table.T]
    tensor, pipeline, data, context, chunks, micro_batch, shared, expert, zero, zero_group = columns
    off = np.zeros(len(grid), dtype=np.bool_)
    return Layouts(
        tensor=tensor,
        pipeline=pipeline,
        data=data,
        context=context,
        expert=expert,
        virtual_stages=chunks,
        micro_batch=micro_batch,
        sequence_parallel=shared.astype(np.bool_),
        zero=zero,
        zero_group=zero_group,
        recompute=np.zeros_like(grid),
        recompute_layers=np.zeros_like(grid),
        offload_optimizer=off,
        offload_parameters=off,
        offload_activations=off,
        pipeline_degree=np.ones_like(grid),
    )


def _why_none(job: Job, gpus: int) -> str:
    pins, model, training = job.pins, job.model, job.training
    keys = [key for key in _GRID if getattr(pins, key)]
    product = math.prod(getattr(pins, key) for key in keys)
    free = any(key not in keys for key in ("data", *job.support.splits) if key in _GRID)
    if gpus % product or (product != gpus and not free):
        named = " x ".join(setting(pins, key) for key in keys)
        total = f" is {product}, which" if len(keys) > 1 else ""
        return f"{named}{total} does not make up {gpus} GPUs"
    keys += [key for key in _DIVIDING if (getattr(pins, key) or 1) > 1]
    kept = f", with {', '.join(setting(pins, key) for key in keys)}" if keys else ""
    return (
        f"{training.framework} has no layout on {gpus} GPUs that divides globalBatch "
        f"{training.global_batch}, {model.heads} heads and {model.layers} layers{kept}"
    )
