"""Derives Node labels from an inventory. A label whose value is unknown is left out."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from stowage.api import labels
from stowage.api.inventory import Gpu, InventorySpec

_MAX_LENGTH = 63


def node_labels(spec: InventorySpec) -> dict[str, str]:
    """The labels of a node. They hold for every working GPU, whatever order the driver lists."""
    gpus = [gpu for gpu in spec.gpus if gpu.fault is None]
    facts = {
        labels.GPU_COUNT: len(gpus),
        labels.GPU_VENDOR: _common(gpu.vendor for gpu in gpus),
        labels.GPU_TYPE: _common(gpu.type for gpu in gpus),
        labels.GPU_PRODUCT: _common(gpu.name for gpu in gpus),
        labels.GPU_MEMORY_MIB: min((gpu.memory_mib or 0 for gpu in gpus), default=0) or None,
        labels.GPU_COMPUTE_CAPABILITY: _lowest_capability(gpus),
        labels.GPU_INTERCONNECT: spec.interconnect if gpus else None,
        labels.GPU_LINKED_GROUP: max(map(len, spec.linked_groups), default=None),
        labels.GPU_CLIQUE: spec.clique,
        labels.GPU_DRIVER_VERSION: spec.driver_version,
        labels.GPU_CUDA_VERSION: spec.cuda_version,
        labels.GPU_LOST: len(spec.gpus) - len(gpus) or None,
        labels.GPU_MIG: _flag(gpu.mig for gpu in gpus),
        labels.GPU_VGPU: _flag(gpu.vgpu for gpu in gpus),
        labels.GPU_UNIFIED_MEMORY: _flag(gpu.unified_memory for gpu in gpus),
        labels.NETWORK_RDMA: _common(
            (nic.link_layer or "other").lower() for nic in spec.nics if nic.gbps
        ),
        labels.NUMA_NODES: len(spec.numa_nodes) or None,
        labels.NETWORK_GBPS: f"{spec.network_gbps:g}" if spec.network_gbps else None,
    }
    return {key: label_value(str(fact)) for key, fact in facts.items() if fact is not None}


def label_value(text: str) -> str:
    """`text` as a valid label value. A hash is appended if it is too long or becomes empty."""
    value = re.sub(r"[^A-Za-z0-9_.]+", "-", text).strip("-_.")
    if 0 < len(value) <= _MAX_LENGTH:
        return value
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
    return f"{value[: _MAX_LENGTH - len(digest) - 1]}-{digest}".lstrip("-")


def _flag(values: Iterable[bool]) -> str | None:
    return _common("true" if value else None for value in values)


def _common(values: Iterable[str | None]) -> str | None:
    distinct = {value or None for value in values}
    return labels.MIXED if len(distinct) > 1 else next(iter(distinct), None)


def _lowest_capability(gpus: Sequence[Gpu]) -> str | None:
    """The lowest compute capability, or None if any GPU's is unknown."""
    return min(
        (gpu.compute_capability or None for gpu in gpus),
        key=lambda text: [int(number) for number in re.findall(r"[0-9]{1,9}", text or "")],
        default=None,
    )
