"""The architecture that a Bento's `model` describes."""

import math
from contextlib import suppress
from dataclasses import replace

from stowage.api.figures import format_number
from stowage.api.model import Model, Shape
from stowage.errors import InputError
from stowage.solver.models import guessing
from stowage.solver.models.architecture import Architecture
from stowage.solver.models.config import (
    from_config,
    quantization_settings,
    stored_dtype,
    unquantized_from_config,
    with_stated_traits,
)
from stowage.solver.models.decoder import Decoder
from stowage.solver.models.fields import NoDimensions
from stowage.solver.models.formats import USUAL
from stowage.solver.models.purpose import task_from_name
from stowage.solver.models.quantization import as_stored, quantized
from stowage.solver.models.weights import checkpoint_bytes

_USUAL_HEAD_DIM = 128
# Engines can apply these to a 16-bit checkpoint as they load it.
_APPLIED_ON_LOAD = ("fp8", "bnb4", "bnb8")


def architecture_of(model: Model) -> Architecture:
    """Looks nothing up: for an id, the caller puts the hub's config into `model.config`."""
    size = model.weight_bytes()
    try:
        stored = _as_described(model)
    except NoDimensions:
        if not size:
            raise
        found = _from_size(model, size)
    else:
        found = _as_loaded(model, stored)
        if size:
            found = _measured(model, stored, found, size)
        elif found.weight_error:
            advice = (
                "The size of the weights is an estimate, with a margin of"
                f" {found.weight_error:.0%}. Set model.weights to the checkpoint's size."
            )
            found = replace(found, guesses=(*found.guesses, advice))
    if task := task_from_name(found, model.id or model.path or ""):
        guess = f"The model's name suggests serving.task {task}. Set it if that is wrong."
        found = replace(found, task=task, task_guess=guess)
    return replace(found, name=model.id or found.name, dtype=model.dtype or found.dtype)


def _as_described(model: Model) -> Architecture:
    if model.shape:
        return _from_shape(model.shape).architecture()
    if model.config:
        return from_config(model.config)
    if model.id:
        raise NoDimensions(
            f"the config of {model.id} has not been looked up, and there is no model.config"
        )
    raise NoDimensions("the model has no id or config to take its size from")


def _as_loaded(model: Model, stored: Architecture) -> Architecture:
    """An override that agrees with the config keeps its group size and exclusions."""
    if not model.quantization or model.quantization == stored.quantization:
        return stored
    plain = unquantized_from_config(model.config) if model.config and not model.shape else stored
    return _in_format(plain, model.quantization)


def _in_format(plain: Architecture, quantization: str) -> Architecture:
    return quantized(plain, USUAL[quantization]) if quantization in USUAL else plain


def _measured(model: Model, stored: Architecture, loaded: Architecture, size: int) -> Architecture:
    """Scales the blocks so that they add up to the checkpoint's size.

    A checkpoint can be stored in another form than it is loaded in, such as fp32. Each likely form
    is tried, and the one nearest to the size is used.
    """
    on_disk = [loaded]
    if model.quantization in _APPLIED_ON_LOAD:
        on_disk.append(stored)
    dtype = stored_dtype(model.config or {})
    if dtype == "float32" or model.dtype == "fp32" or not (dtype or stored.weight_error):
        on_disk += [replace(each, dtype="fp32") for each in on_disk if not each.formats]
    on_disk += [replace(each, prediction_layers=()) for each in on_disk]
    if not stored.weight_error:  # Some checkpoints hold a copy of a tied embedding.
        on_disk += [replace(each, head=each.embedding) for each in on_disk if not each.head]
    factors = (size / checkpoint_bytes(each) for each in on_disk)
    factor = min(factors, key=lambda each: abs(math.log(each)))
    found = replace(
        loaded,
        weight_factor=factor,
        weight_error=min(loaded.weight_error, guessing.MEASURED_WEIGHT_ERROR),
    )
    if loaded.guesses or abs(factor - 1) <= guessing.WEIGHT_ERROR:
        return found
    doubt = (
        f"model.weights is {format_number(factor, 2)} times the size that the model's dimensions"
        " give. It is used, so check it."
    )
    return replace(found, guesses=(doubt,))


def _from_size(model: Model, size: int) -> Architecture:
    """Assumes that the weights load as they are stored, which errs towards more memory."""
    shape = _usual_model(model, size / 2)
    for _ in range(2):  # The bytes per parameter of a quantised model depend on its shape.
        shape = _usual_model(model, size * shape.parameters / checkpoint_bytes(shape))
    guess = (
        "Only the size of the model's weights is known, so its cache and speed are those of a usual"
        f" model of that size: {shape.layers} layers of width {shape.hidden}, with"
        f" {shape.kv_heads} KV heads. Give model.config or model.shape for a closer fit."
    )
    return replace(
        shape,
        has_dimensions=False,
        weight_factor=size / checkpoint_bytes(shape),
        weight_error=guessing.MEASURED_WEIGHT_ERROR,
        cache_error=guessing.SHAPE_CACHE_ERROR,
        guesses=(guess,),
    )


def _usual_model(model: Model, parameters: float) -> Architecture:
    config = model.config or {}
    plain = with_stated_traits(guessing.usual_shape(parameters), config)
    if model.quantization:
        return _in_format(plain, model.quantization)
    with suppress(InputError):
        return as_stored(plain, quantization_settings(config))
    return plain


def _from_shape(shape: Shape) -> Decoder:
    heads = shape.heads or _usual_heads(shape.hidden)
    kv_heads = shape.kv_heads or heads
    if heads % kv_heads:
        raise InputError(
            f"model.shape has {heads} heads by default, which is not a multiple of"
            f" kvHeads {kv_heads}. Set heads"
        )
    if not shape.head_dim and shape.hidden % heads:
        raise InputError(
            f"in model.shape, hidden {shape.hidden} is not a multiple of heads {heads}. Set headDim"
        )
    ffn = shape.ffn or 4 * shape.hidden
    dense = Decoder(
        layers=shape.layers,
        hidden=shape.hidden,
        heads=heads,
        kv_heads=kv_heads,
        head_dim=shape.head_dim or shape.hidden // heads,
        ffn=ffn,
        gated_mlp=shape.gated_mlp,
        vocab=shape.vocab,
        tied_embeddings=shape.tied_embeddings,
    )
    if shape.experts < 2:
        return dense
    return replace(
        dense,
        experts=shape.experts,
        experts_per_token=shape.experts_per_token or 2,
        expert_ffn=ffn,
        shared_ffn=shape.shared_experts * ffn,
    )


def _usual_heads(hidden: int) -> int:
    most = max(hidden // _USUAL_HEAD_DIM, 1)
    return next(heads for heads in range(most, 0, -1) if hidden % heads == 0)
