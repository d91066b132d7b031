"""The GPU catalog: each card's specifications, by GPU type or by reported name.

Matching is exact, apart from case, punctuation and brand words. Names that differ by a letter are
different cards (A10, A10G, A100), so a name that is not listed is unknown.
"""

import difflib
import re
import tomllib
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import resources
from typing import Any

from stowage.errors import InputError

# ECC takes a sixteenth of a GDDR card, and the driver a little more: a K80 reports 93.1%.
_LEAST_REPORTED_SHARE = 0.93
# Reported memory outside this share of the nominal size means another card of the same name.
_LEAST_PLAUSIBLE_SHARE = 0.88
_MOST_PLAUSIBLE_SHARE = 1.04
_USUAL_SIZES_GB = (1, 2, 3, 4, 5, 6, 8, 10, 11, 12, 16, 20, 24, 32, 40, 48, 64, 72, 80, 96, 128)

_BRANDS = frozenset({"nvidia", "tesla", "geforce", "amd", "instinct"})
_VENDOR_WORDS = {
    "amd": frozenset({"amd", "instinct", "radeon", "firepro"}),
    "nvidia": frozenset({"nvidia", "tesla", "geforce", "quadro", "grid", "titan", "rtx", "gtx"}),
}
# A vGPU profile ends in its size and series: A10-2Q, A100D-80C, or A100-1-5C on a MIG slice.
_VGPU = re.compile(r"[-_ ](\d{1,3})(?:[QCAB]|B4|CME)(?:[-_ ]SHARED)?$", re.IGNORECASE)
_MIG = re.compile(r"\b\d+g\.(\d{1,4})gb\b", re.IGNORECASE)


@dataclass(frozen=True)
class Card:
    """One product. Rates are dense peaks, links are one way, and None is unknown or unsupported.

    Variants that differ only in speed, such as the SXM and PCIe H100, share a key.
    """

    key: str
    name: str
    vendor: str
    memory_gb: float
    reported_mib: int | None = None
    bf16_tflops: float | None = None
    fp16_tflops: float | None = None
    fp8_tflops: float | None = None
    fp32_tflops: float | None = None
    memory_bandwidth_gbs: float | None = None
    nvlink_gbs: float | None = None
    pcie_gbs: float | None = None
    compute_capability: tuple[int, int] | None = None
    mesh_peers: int | None = None
    """If set, `nvlink_gbs` is the sum of point-to-point links to this many GPUs."""
    nvlink_spans_nodes: bool = False


@dataclass(frozen=True)
class _Entry:
    card: Card
    names: tuple[str, ...]
    aliases: tuple[str, ...]


def cards() -> tuple[Card, ...]:
    """Every card. Where several share a key, the key's default card comes first."""
    return tuple(entry.card for entry in _entries())


@lru_cache(maxsize=1024)
def find_type(text: str) -> Card | None:
    """The card that a catalog key, an alias or a reported name stands for."""
    card = _types().get(_spelling(text))
    return card if card and _named_vendor(text) in (None, card.vendor) else None


def require_type(text: str) -> Card:
    """Like `find_type`, but an unknown type is an error that suggests the nearest keys."""
    if card := find_type(text):
        return card
    types = _types()
    near = difflib.get_close_matches(_spelling(text), types, n=8, cutoff=0.6)
    keys = list(dict.fromkeys(types[spelling].key for spelling in near))[:3]
    if keys:
        raise InputError(f"unknown GPU type {text!r}; did you mean {' or '.join(keys)}?")
    raise InputError(
        f"unknown GPU type {text!r}; use a catalog key such as nvidia-h100-80gb or nvidia-l4"
    )


@lru_cache(maxsize=1024)
def identify(name: str, memory_mib: int | None = None) -> Card | None:
    """The whole card that reports this name, or None: a vGPU, a MIG slice or an unknown card.

    Some products come in several sizes under one name; `memory_mib` tells them apart.
    """
    for card in _reporters().get(_model_words(name), ()):
        if _named_vendor(name) in (None, card.vendor) and _could_report(card, memory_mib):
            return card
    return None


def is_vgpu(name: str) -> bool:
    """Whether a reported name is a vGPU profile, such as `NVIDIA A10-2Q` or `GRID T4-8Q`."""
    return _VGPU.search(name.strip()) is not None


def vendor_of(name: str) -> str | None:
    """`nvidia` or `amd`, for a type or a reported name, whether or not the card is known."""
    if card := find_type(name):
        return card.vendor
    return _named_vendor(name) or ("nvidia" if is_vgpu(name) or _MIG.search(name) else None)


def nominal_memory_gb(name: str, memory_mib: int | None) -> float | None:
    """The memory size that the GPU is sold with. GPU types are compared by this size."""
    if card := identify(name, memory_mib):
        return card.memory_gb
    if profile := _MIG.search(name) or _VGPU.search(name.strip()):
        return float(profile[1]) or 0.5  # The 512 MB profiles are numbered 0.
    if not memory_mib or memory_mib < 0:
        return None
    reported_gb = memory_mib / 1024
    for size_gb in _USUAL_SIZES_GB:
        if _LEAST_REPORTED_SHARE * size_gb <= reported_gb <= size_gb:
            return float(size_gb)
    return float(round(reported_gb)) if reported_gb > 1 else reported_gb


def _could_report(card: Card, memory_mib: int | None) -> bool:
    if not memory_mib:
        return True
    return _LEAST_PLAUSIBLE_SHARE <= memory_mib / 1024 / card.memory_gb <= _MOST_PLAUSIBLE_SHARE


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _model_words(text: str) -> tuple[str, ...]:
    return tuple(word for word in _words(text) if word not in _BRANDS)


def _spelling(text: str) -> str:
    return "".join(_model_words(text))


def _named_vendor(text: str) -> str | None:
    words = _words(text)
    return next((name for name, own in _VENDOR_WORDS.items() if own.intersection(words)), None)


@cache
def _types() -> dict[str, Card]:
    types: dict[str, Card] = {}
    for entry in _entries():
        for text in (entry.card.key, *entry.aliases, *entry.names):
            types.setdefault(_spelling(text), entry.card)
    return types


@cache
def _reporters() -> dict[tuple[str, ...], list[Card]]:
    reporters: dict[tuple[str, ...], list[Card]] = {}
    for entry in _entries():
        for name in entry.names:
            reporters.setdefault(_model_words(name), []).append(entry.card)
    return reporters


@cache
def _entries() -> tuple[_Entry, ...]:
    text = resources.files("stowage.hardware").joinpath("catalog.toml").read_text("utf-8")
    return tuple(
        _entry(key, table) for key, tables in tomllib.loads(text).items() for table in tables
    )


def _entry(key: str, table: dict[str, Any]) -> _Entry:
    capability = table.get("compute_capability")
    card = Card(
        key=key,
        name=table["names"][0],
        vendor=key.partition("-")[0],
        memory_gb=float(table["memory"]["gb"]),
        reported_mib=table["memory"].get("reported_mib"),
        memory_bandwidth_gbs=table["memory"].get("bandwidth_gbs"),
        compute_capability=(capability[0], capability[1]) if capability else None,
        mesh_peers=table.get("mesh_peers"),
        nvlink_spans_nodes=table.get("nvlink_spans_nodes", False),
        **{f"{precision}_tflops": rate for precision, rate in table.get("tflops", {}).items()},
        **{f"{link}_gbs": rate for link, rate in table.get("link_gbs", {}).items()},
    )
    return _Entry(card, tuple(table["names"]), tuple(table.get("aliases", ())))
