"""Drops impossible values from a node's reports, so that one faulty node cannot stop placement."""

import sys
from collections import Counter

from msgspec.structs import replace

from stowage.api import keys
from stowage.api.inventory import Gpu, InventorySpec
from stowage.api.limits import (
    MAX_GPU_MEMORY_MIB,
    MAX_NAME_LENGTH,
    MAX_NETWORK_GBPS,
    MAX_NODE_GPUS,
    MAX_NODE_RESOURCES,
)
from stowage.api.node import Node
from stowage.api.quantity import parse_amount
from stowage.errors import InputError

_ALWAYS_KEPT = ("cpu", "memory", "pods", "ephemeral-storage", *keys.GPU_RESOURCES.values())
_SLOWEST_GBPS = 0.001
_MOST_SLICES = 8


def plausible_inventory(inventory: InventorySpec) -> InventorySpec:
    """The fields of an inventory that placement reads. An impossible value becomes None."""
    if len(inventory.gpus) > MAX_NODE_GPUS:
        return InventorySpec()
    gbps = inventory.network_gbps
    linked = [index for group in inventory.linked_groups for index in group]
    disjoint = len(set(linked)) == len(linked) <= MAX_NODE_GPUS
    return InventorySpec(
        platform=inventory.platform and inventory.platform[:MAX_NAME_LENGTH],
        gpus=tuple(map(_plausible_gpu, inventory.gpus)),
        interconnect=inventory.interconnect,
        linked_groups=tuple(filter(None, inventory.linked_groups)) if disjoint else (),
        clique=inventory.clique and inventory.clique[:MAX_NAME_LENGTH],
        network_gbps=gbps if gbps and _SLOWEST_GBPS <= gbps <= MAX_NETWORK_GBPS else None,
    )


def plausible_mib(memory_mib: int | None) -> int | None:
    return memory_mib if memory_mib and 0 < memory_mib <= MAX_GPU_MEMORY_MIB else None


def allocatable_of(node: Node) -> Counter[str]:
    """Limits a node's resource names, because each one adds a column to the whole snapshot."""
    stated = node.status.allocatable
    names = sorted(stated, key=lambda name: name not in _ALWAYS_KEPT)[:MAX_NODE_RESOURCES]
    found: Counter[str] = Counter()
    for name in names:
        try:
            found[name] = parse_amount(name, stated[name])
        except InputError:  # The API server accepts quantities such as 1e999.
            continue
    return found


def _plausible_gpu(gpu: Gpu) -> Gpu:
    """A cluster has many GPUs, so texts that repeat are shared, and unread ones are dropped."""
    if gpu.mig_profiles[_MOST_SLICES:] or gpu.mig_devices[_MOST_SLICES:]:
        gpu = replace(gpu, mig_profiles=(), mig_devices=())
    return replace(
        gpu,
        name=sys.intern(gpu.name[:MAX_NAME_LENGTH]),
        vendor=gpu.vendor and sys.intern(gpu.vendor),
        compute_capability=gpu.compute_capability and sys.intern(gpu.compute_capability),
        memory_mib=plausible_mib(gpu.memory_mib),
        type=None,
        bus_id=None,
        cpu_affinity=None,
        numa_nodes=None,
        cpus=None,
        nearest_nic=None,
    )
