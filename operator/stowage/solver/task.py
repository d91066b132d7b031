"""What a Bento asks of the solver, and the one way in to it."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from stowage.api.bento import BentoSpec
from stowage.api.job import Parallelism, Serving, Training
from stowage.errors import InputError
from stowage.solver.fabric import Device, Fabric
from stowage.solver.finetuning import search as finetuning_search
from stowage.solver.finetuning.job import Job as FinetuningJob
from stowage.solver.finetuning.options import TuningOptions
from stowage.solver.flags.settings import Settings, read_settings
from stowage.solver.flags.tuning import TuningFlags
from stowage.solver.flags.warnings import refusal_note, warnings_of
from stowage.solver.memo import remembered
from stowage.solver.models.architecture import Architecture
from stowage.solver.models.guessing import training_guesses
from stowage.solver.models.resolve import architecture_of
from stowage.solver.plain import solve_plain
from stowage.solver.serving import search as serving_search
from stowage.solver.serving.job import Job as ServingJob
from stowage.solver.serving.options import Options
from stowage.solver.serving.refusal import search_size as serving_search_size
from stowage.solver.solution import Infeasible, RunnerUp, Solution
from stowage.solver.training import search as training_search
from stowage.solver.training.space import is_slow_to_count


@dataclass(frozen=True)
class Task:
    """A model and its work. `work` is None if the Bento only declares resources."""

    pins: Parallelism
    architecture: Architecture | None = None
    work: Serving | Training | None = None
    gpus_pinned: bool = False
    warnings: tuple[str, ...] = ()
    options: Options = field(default_factory=Options)
    replicas: tuple[int, int] = (1, 1)
    """With traffic, the fewest and the most replicas that may share it."""
    refusal_note: str = field(default="", compare=False)
    """What was guessed about the model, and which of the template's flags were counted."""
    tuning: TuningOptions = field(default_factory=TuningOptions)

    @classmethod
    def of(cls, spec: BentoSpec) -> "Task":
        """A `model.id` must have been looked up, with the result put in `model.config`."""
        work = work_of(spec)
        if spec.model is None:
            return cls(spec.parallelism)
        if isinstance(work, Serving):
            return cls._to_serve(spec, read_settings(spec.model, work, spec.template))
        try:
            model = architecture_of(spec.model)
        except InputError as error:
            if work:
                raise
            return cls(spec.parallelism, warnings=(f"The model's size is not checked: {error}",))
        guesses = _as_warnings(*model.guesses, *training_guesses(model)) if work else ()
        pinned, note = spec.resources.gpu is not None, " ".join(model.guesses) if work else ""
        task = cls(spec.parallelism, model, work, pinned, guesses, refusal_note=note)
        if isinstance(work, Training) and work.fine_tunes:
            flags = TuningFlags.of(spec.template)
            flags.check(spec)
            pins, warnings = flags.pins(work, task.pins), (*task.warnings, *flags.warnings())
            return replace(task, pins=pins, warnings=warnings, tuning=flags.options)
        return task

    @classmethod
    def _to_serve(cls, spec: BentoSpec, settings: Settings) -> "Task":
        job, pinned = settings.job, spec.resources.gpu is not None
        task_guess = "" if spec.serving and spec.serving.task else job.model.task_guess
        guesses = (*job.model.guesses, task_guess)
        warnings = _as_warnings(*guesses, _cut_request(job), *warnings_of(settings))
        note = " ".join(filter(None, (*job.model.guesses, refusal_note(settings))))
        task = cls(spec.parallelism, job.model, job.serving, pinned, warnings, job.options)
        return replace(task, replicas=_replicas_for_traffic(spec), refusal_note=note)

    @cached_property
    def serving(self) -> ServingJob | None:
        if self.architecture and isinstance(self.work, Serving):
            return ServingJob(self.architecture, self.work, self.options, self.replicas)
        return None

    @cached_property
    def finetuning(self) -> FinetuningJob | None:
        if self.architecture and isinstance(self.work, Training) and self.work.fine_tunes:
            return FinetuningJob(self.architecture, self.work, self.pins, self.tuning)
        return None

    @property
    def gpu_step(self) -> int:
        """What the pinned degrees multiply to. Any GPU count is a multiple of it."""
        pins = self.pins
        return math.prod(
            each or 1 for each in (pins.tensor, pins.pipeline, pins.data, pins.context)
        )

    @property
    def pinned_gpus(self) -> int | None:
        """The GPU count, if the pins leave no choice."""
        pins = self.pins
        if self.finetuning:
            return pins.data
        data = pins.data or isinstance(self.work, Serving)
        return self.gpu_step if pins.tensor and pins.pipeline and data else None

    def fewest_gpus(self, device: Device) -> int:
        """A quick lower bound. Raises `Infeasible` if no count would do."""
        if self.serving:
            return serving_search.fewest_gpus(self.serving, device)
        if self.finetuning:
            finetuning_search.check_device(self.finetuning, device)
            return 1
        if self.architecture and isinstance(self.work, Training):
            return training_search.fewest_gpus(self.architecture, self.work, self.pins, device)
        return 1

    def solve(self, fabric: Fabric, host_memory_bytes: int) -> Solution | Infeasible:
        """The best layout. `host_memory_bytes` is what each pod may use for offload."""
        if self.work is None:  # Nothing is searched, so nothing is worth keeping.
            return solve_plain(self.architecture, self.pins, fabric)
        options = self.options
        offloads = options.offload_gib or options.host_cache_gib or options.host_cache_gib_per_gpu
        uses_host = offloads or isinstance(self.work, Training)
        question = (self, fabric, host_memory_bytes if uses_host else 0)
        return remembered(question, partial(self._work, fabric), partial(_solve, *question))

    def _work(self, fabric: Fabric) -> int:
        return serving_search_size(fabric) if self.serving else self.search_size(fabric.gpus)

    def search_size(self, gpus: int) -> int:
        """A measure of the work in `solve` that is the same on every machine and every run."""
        if self.architecture and isinstance(self.work, Training) and not self.finetuning:
            count = partial(training_search.search_size, self.architecture, self.work, self.pins)
            is_slow = partial(is_slow_to_count, self.work, gpus)
            return remembered((self, gpus), is_slow, partial(count, gpus))
        return 0

    def runners_up(self, fabric: Fabric, host_memory_bytes: int) -> list[RunnerUp]:
        if self.serving:
            return serving_search.runners_up(self.serving, self.pins, fabric)
        if self.finetuning:
            return finetuning_search.runners_up(self.finetuning, fabric, host_memory_bytes)
        if self.architecture and isinstance(self.work, Training):
            return training_search.runners_up(
                self.architecture, self.work, self.pins, fabric, host_memory_bytes
            )
        return []


def work_of(spec: BentoSpec) -> Serving | Training | None:
    """A Bento that gives only a model is sized for serving."""
    resources = spec.resources
    undeclared = resources.gpu is None and not resources.amounts() and spec.template is None
    return spec.serving or spec.training or (Serving() if spec.model and undeclared else None)


def _cut_request(job: ServingJob) -> str:
    serving = job.serving
    tokens = serving.input_tokens + serving.output_tokens * job.generates
    if not serving.traffic or job.task == "transcribe" or tokens <= job.context:
        return ""
    return (
        f"The typical request has {tokens} tokens, but the engine takes at most {job.context}, so "
        "it is sized for shorter ones; set serving.maxContext, or inputTokens and outputTokens"
    )


def _replicas_for_traffic(spec: BentoSpec) -> tuple[int, int]:
    if not (spec.serving and spec.serving.traffic):
        return 1, 1
    if spec.autoscale:
        return spec.autoscale.min_replicas, spec.autoscale.max_replicas
    return max(spec.replicas, 1), max(spec.replicas, 1)


def _as_warnings(*texts: str) -> tuple[str, ...]:
    """Whatever shows a warning adds its last full stop."""
    return tuple(text.removesuffix(".") for text in texts if text)


def _solve(task: Task, fabric: Fabric, host_memory_bytes: int) -> Solution | Infeasible:
    architecture, work, pins = task.architecture, task.work, task.pins
    try:
        if task.serving:
            return serving_search.solve_serving(
                task.serving,
                pins,
                fabric,
                gpus_pinned=task.gpus_pinned,
                host_memory_bytes=host_memory_bytes,
            )
        if task.finetuning:
            return finetuning_search.solve_finetuning(task.finetuning, fabric, host_memory_bytes)
        assert architecture is not None
        assert isinstance(work, Training)
        return training_search.solve_training(architecture, work, pins, fabric, host_memory_bytes)
    except Infeasible as error:
        # Cache a copy without the traceback, which holds arrays. Its message stays unbuilt, as that
        # is slow.
        return type(error)(*error.args)
