"""The way in to the training solver."""

import math
import sys
from collections.abc import Iterator
from functools import partial

from stowage.api.job import Parallelism, Training
from stowage.solver.advice import Advice, Remedy
from stowage.solver.fabric import Device, Fabric
from stowage.solver.kernels import peak_flops
from stowage.solver.models.architecture import Architecture
from stowage.solver.solution import Illegal, Infeasible, RunnerUp, Solution, Unsupported
from stowage.solver.training.cards import card_advice, card_objection, card_warnings, device_bytes
from stowage.solver.training.choice import Choice, choose, is_fully_pinned, meets_target
from stowage.solver.training.job import Job
from stowage.solver.training.memory import STATED_ERROR, least_bytes
from stowage.solver.training.memory_state import parameter_bytes, sharded_weight_bytes
from stowage.solver.training.nearest import nearest_legal, nearest_setting
from stowage.solver.training.optimum import Search
from stowage.solver.training.report import caveats, report
from stowage.solver.training.rules import check_pins, is_legal
from stowage.solver.training.runners import losers
from stowage.solver.training.savings import savings
from stowage.solver.training.space import count_splits


def solve_training(
    architecture: Architecture,
    training: Training,
    pins: Parallelism,
    fabric: Fabric,
    host_memory_bytes: int,
) -> Solution:
    """The fastest layout on all the fabric's GPUs that keeps the pins and fits.

    `host_memory_bytes` is what each pod may use for offload.
    """
    choice = _choose(Job(architecture, training, pins), fabric, host_memory_bytes)
    layout, prediction = report(choice.search, choice.pick)
    warnings = (*choice.warnings, *caveats(choice.search, choice.pick))
    return Solution(layout, prediction, (*warnings, *card_warnings(training, fabric.device)))


def runners_up(
    architecture: Architecture,
    training: Training,
    pins: Parallelism,
    fabric: Fabric,
    host_memory_bytes: int,
) -> list[RunnerUp]:
    """A few layouts that differ from the one chosen and from each other, and why each lost."""
    return losers(_choose(Job(architecture, training, pins), fabric, host_memory_bytes))


def search_size(
    architecture: Architecture, training: Training, pins: Parallelism, gpus: int
) -> int:
    """How many splits a search of this many GPUs goes through."""
    try:
        return count_splits(Job(architecture, training, pins), gpus)
    except Illegal:
        return 0


def fewest_gpus(
    architecture: Architecture, training: Training, pins: Parallelism, device: Device
) -> int:
    """No fewer of these GPUs could hold the job, or meet its target at their peak rate."""
    job = Job(architecture, training, pins)
    try:
        check_pins(job)
    except Illegal as error:
        raise Illegal(Advice(str(error), partial(nearest_legal, job))) from None
    if cause := card_objection(training, device):
        raise Unsupported(card_advice(cause, job, device))
    room = device_bytes(device) * (1 + STATED_ERROR * is_fully_pinned(job))
    grid = math.prod(each or 1 for each in (pins.tensor, pins.pipeline, pins.data, pins.context))
    seconds = _least_flops(job) / peak_flops(device, training.precision)
    for_target = min(seconds / (training.target_step_seconds or math.inf), sys.maxsize)
    return max(grid, pins.expert or 1, math.ceil(max(_least_bytes(job) / room, for_target)))


def _choose(job: Job, fabric: Fabric, host_memory_bytes: int) -> Choice:
    """The best layout. If there is none, each remedy in the error was solved on the same GPUs."""
    device = fabric.device

    def solves(remedy: Remedy) -> bool:
        training = remedy.changes.get("training", job.training)
        pins = remedy.changes.get("parallelism", job.pins)
        try:
            choose(Job(job.model, training, pins), fabric, host_memory_bytes)
        except Infeasible:
            return False
        return not card_objection(training, device)

    def for_pins() -> Iterator[Remedy]:
        if nearest := nearest_setting(job, fabric, host_memory_bytes):
            yield nearest
        if not is_legal(job):
            yield from nearest_legal(job)

    if cause := card_objection(job.training, device):
        raise Unsupported(card_advice(cause, job, device, solves))
    device_bytes(device)
    try:
        return choose(job, fabric, host_memory_bytes)
    except Infeasible as error:
        hint = partial(_host_hint, job, fabric, host_memory_bytes)
        raise type(error)(Advice(str(error), lambda: filter(solves, for_pins()), hint)) from None


def _host_hint(job: Job, fabric: Fabric, host_memory_bytes: int) -> str:
    """A hint for the refusal, if the job would fit with more host memory."""
    if not any(each.offload for each in savings(job)):
        return ""
    try:
        search = Search(job, fabric, sys.maxsize)
    except Illegal:
        return ""
    pick = search.fastest()
    search.host_memory_bytes = host_memory_bytes
    if pick is None or search.fits(pick.layout) or not meets_target(job, pick):
        return ""
    return f"; a layout that fits these GPUs {search.need(pick)}"


def _least_bytes(job: Job) -> float:
    """Over all GPUs. Offloading the optimizer leaves the weights, and gradients below ZeRO 2."""
    pins, support = job.pins, job.support
    offloads = support.offload if pins.offload is None else (pins.offload,)
    moved = {name for offload in offloads for name in offload} - {"activations"}
    if moved != {"optimizer"}:
        return least_bytes(job.model, job.training, offload=bool(moved))
    zero = max(support.zero) if pins.zero is None else pins.zero
    gradient = parameter_bytes(job.training).gradient if zero < 2 else 0
    return job.model.parameters * (sharded_weight_bytes(job.training) + gradient)


def _least_flops(job: Job) -> float:
    """Of a step's weight GEMMs in the layers, which no kernel can skip."""
    model, training = job.model, job.training
    visited = model.experts_per_token * min(training.capacity_factor, 1) / (model.experts or 1)
    active = model.layer_parameters + model.expert_parameters * visited
    return 6 * active * training.global_batch * training.sequence_length
