"""What a placement says about the layout that was picked."""

from stowage.api.job import Parallelism, Training
from stowage.api.prediction import Prediction
from stowage.solver.fabric import Fabric
from stowage.solver.flops import hardware_flops, model_flops, tflops_per_gpu
from stowage.solver.kernels import guessed_hardware, is_guessed, peak_flops
from stowage.solver.models.architecture import Architecture
from stowage.solver.solution import GIB
from stowage.solver.training.chunks import with_pipeline_degree
from stowage.solver.training.optimum import Pick, Search
from stowage.solver.training.time import step_time
from stowage.solver.training.time_share import LayerShare

_DIGITS = 4
_THINNED = "There were too many layouts to try them all; pin microBatch or tensor to narrow them"
_BY_NODE = (
    "Its experts span nodes, and the predicted step time assumes --moe-token-dispatcher-type flex, "
    "which needs DeepEP in the image; the default, alltoall, sends more between nodes"
)


def report(search: Search, pick: Pick) -> tuple[Parallelism, Prediction]:
    """If the framework cannot overlap all-to-alls, the pipeline degree does not change the time."""
    job, fabric = search.job, search.fabric
    model, training = job.model, job.training
    layout = with_pipeline_degree(job, fabric, pick.layout).parallelism(0)
    memory, time = search.memory(pick.layout), step_time(model, training, fabric, pick.layout)
    chunked = ("pipelineDegree",) if model.experts else ()
    return layout, prediction_of(
        model,
        training,
        fabric,
        layout,
        seconds={name: part.item() for name, part in time.parts.items()},
        gpu_bytes={name: size.item() for name, size in memory.parts.items()},
        host_bytes=memory.host_bytes.item() * fabric.gpus_per_node,
        advice=() if job.support.overlaps_alltoall else chunked,
        unvalidated=(("offload",) if layout.offload else ()) + chunked,
    )


def prediction_of(
    model: Architecture,
    training: Training,
    fabric: Fabric,
    layout: Parallelism,
    *,
    seconds: dict[str, float],
    gpu_bytes: dict[str, float],
    host_bytes: float,
    advice: tuple[str, ...] = (),
    unvalidated: tuple[str, ...] = (),
) -> Prediction:
    """`seconds` and `gpu_bytes` are parts that add up. `host_bytes` is for one pod."""
    step, peak = sum(seconds.values()), peak_flops(fabric.device, training.precision)
    sizes = gpu_bytes | {"total": sum(gpu_bytes.values())}
    tflops = tflops_per_gpu(hardware_flops(model, training, layout), step, fabric.gpus)
    return Prediction(
        step_seconds=_rounded(step),
        step_parts_seconds={name: _rounded(part) for name, part in seconds.items() if part > 0},
        tflops_per_gpu=_rounded(tflops),
        mfu=_rounded(model_flops(model, training) / (step * fabric.gpus * peak)),
        peak_tflops_per_gpu=None if is_guessed(fabric.device) else _rounded(peak / 1e12),
        framework=training.framework,
        step_time_factor=fabric.measured.step_factor(training.framework),
        memory_gib={name: round(size / GIB, 2) for name, size in sizes.items()},
        host_memory_gib=_rounded(host_bytes / GIB) if layout.offload else None,
        advice=advice,
        unvalidated=unvalidated,
    )


def caveats(search: Search, pick: Pick) -> tuple[str, ...]:
    job, fabric = search.job, search.fabric
    expert_tensor = LayerShare(job.model, job.training, fabric, pick.layout).expert_tensor
    spans_nodes = (pick.layout.expert * expert_tensor).item() > fabric.gpus_per_node
    by_node = spans_nodes and job.support.dispatches_by_node and job.model.experts_per_token > 1
    return guessed_speeds(fabric) + (_THINNED,) * bool(search.thinned) + (_BY_NODE,) * by_node


def guessed_speeds(fabric: Fabric) -> tuple[str, ...]:
    """A warning, if the card or the network is not known."""
    what = " and ".join(guessed_hardware(fabric))
    return (f"The layout and its predicted step time rest on guessed {what} speeds",) * bool(what)


def _rounded(number: float) -> float:
    return float(f"{number:.{_DIGITS}g}")
