"""Keeps a training Bento on the layout that it started with, so that its checkpoints load."""

from msgspec.structs import replace

from stowage.api.bento import Bento, BentoSpec
from stowage.api.job import Parallelism
from stowage.api.placement import BentoPlacement
from stowage.api.status import Layout
from stowage.errors import InputError
from stowage.hardware import catalog

# The other keys change speed and memory, but not how a checkpoint is cut up.
_SHAPING = (
    "tensor",
    "pipeline",
    "data",
    "context",
    "expert",
    "virtual_stages",
    "zero",
    "zero_group",
)


def kept_layout(bento: Bento) -> Layout | None:
    training = bento.spec.training
    return bento.status.layout if training and training.relayout == "Never" else None


def layout_of(placement: BentoPlacement) -> Layout:
    spec = placement.spec
    degrees = Parallelism(**{key: getattr(spec.parallelism, key) for key in _SHAPING})
    return Layout(gpus=spec.gpus, gpu_type=spec.gpu_type, parallelism=degrees)


def locked(spec: BentoSpec, layout: Layout | None) -> BentoSpec:
    """The spec with the layout pinned. Raises InputError if the user has pinned another."""
    if layout is None:
        return spec
    degrees = {key: getattr(layout.parallelism, key) for key in _SHAPING}
    resources = spec.resources
    clashes = [
        key for key, kept in degrees.items() if getattr(spec.parallelism, key) not in (None, kept)
    ]
    if resources.gpu not in (None, layout.gpus) or (resources.max_gpu or layout.gpus) < layout.gpus:
        clashes.append("GPU count")
    models = {_key(name) for name in resources.gpu_models}
    if models and _key(layout.gpu_type) not in models:
        clashes.append("GPU type")
    if clashes:
        raise InputError(
            f"training began on {layout.gpus} x {layout.gpu_type}, and its checkpoints may not "
            f"load with another {clashes[0].replace('_', ' ')}; "
            "set training.relayout: Always to allow it"
        )
    return replace(
        spec,
        resources=replace(resources, gpu=layout.gpus, gpu_models=(layout.gpu_type,)),
        parallelism=replace(spec.parallelism, **degrees),
    )


def kept_note(layout: Layout) -> str:
    """For a refusal, which speaks of fields that `locked` has set and the user has not."""
    return (
        f"Training began on {layout.gpus} x {layout.gpu_type}, which now stands for resources.gpu "
        "and gpuModels so that its checkpoints load; training.relayout: Always allows other GPUs."
    )


def _key(name: str) -> str:
    card = catalog.find_type(name)
    return card.key if card else name.lower()
