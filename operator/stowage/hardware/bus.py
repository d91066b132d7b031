"""NVIDIA GPUs as the kernel lists them. Used when the driver fails, and to find lost GPUs."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from stowage.api.inventory import Gpu
from stowage.hardware import pci, pci_ids
from stowage.runtime import sysfs

_MODULE_GPUS = "proc/driver/nvidia/gpus"
_UNLISTED = "the driver does not list it"


def nvidia_gpus(root: Path) -> tuple[Gpu, ...]:
    """The GPUs in bus order, from the PCI tree and the kernel module's files in `proc/`."""
    bus_ids = {folder.name for folder in (root / _MODULE_GPUS).glob("*")}
    bus_ids.update(device.name for device in sysfs.pci_gpus(root, sysfs.NVIDIA))
    gpus = tuple(_gpu(root, index, bus_id) for index, bus_id in enumerate(sorted(bus_ids)))
    return gpus or _built_in(root)


def reconcile(listed: Sequence[Gpu], expected: Sequence[Gpu]) -> tuple[Gpu, ...]:
    """The driver's GPUs, followed by the `expected` ones that it omits, marked as lost.

    A GPU that the driver counts but cannot reach has no PCI address. It is matched with the first
    expected GPU that has no other match.
    """
    by_address = {gpu.bus_id: gpu for gpu in expected if gpu.bus_id}
    claimed = {gpu.bus_id for gpu in listed}
    spare = [gpu for bus_id, gpu in sorted(by_address.items()) if bus_id not in claimed]
    gpus = []
    for gpu in listed:
        known = by_address.get(gpu.bus_id) if gpu.bus_id else spare.pop(0) if spare else None
        gpus.append(_with_identity_of(gpu, known) if known else gpu)
    for gpu in spare:
        gpus.append(_with_identity_of(Gpu(index=len(gpus), vendor="nvidia", fault=_UNLISTED), gpu))
    return tuple(gpus)


def is_for_compute(root: Path, gpu: Gpu) -> bool:
    """Whether the driver should list the GPU. It may ignore an old display card."""
    device = root / sysfs.PCI_DEVICES / (gpu.bus_id or "")
    return bool(gpu.name) or sysfs.driver_name(device) == "nvidia"


def _with_identity_of(gpu: Gpu, known: Gpu) -> Gpu:
    return replace(
        gpu, name=gpu.name or known.name, uuid=gpu.uuid or known.uuid, bus_id=known.bus_id
    )


def _gpu(root: Path, index: int, bus_id: str) -> Gpu:
    """Prefers the kernel module's name for the GPU, because a vGPU has its card's PCI id."""
    folder = root / _MODULE_GPUS / bus_id
    model = _field(folder / "information", r"Model:[ \t]*(?!Unknown)(\S.*)")
    device_id = pci.hex_value(root / sysfs.PCI_DEVICES / bus_id / "device")
    # Where a GPU's memory is a NUMA node, as on POWER9, the module gives its size.
    size = _field(folder / "numa_status", r"Size:\s*([0-9a-f]{1,16})\b")
    return Gpu(
        index=index,
        uuid=_field(folder / "information", r"GPU UUID:\s*(GPU-[-0-9a-f]+)$"),
        name=model or pci_ids.NVIDIA.get(device_id or 0, ""),
        vendor="nvidia",
        memory_mib=int(size or "0", 16) // 2**20 or None,
        bus_id=bus_id,
    )


def _built_in(root: Path) -> tuple[Gpu, ...]:
    """Recognises a DGX Spark by its product name, since its GPU is part of the processor."""
    if sysfs.read_value(root / "sys/devices/virtual/dmi/id/product_family") != "DGX Spark":
        return ()
    return (Gpu(index=0, name="NVIDIA GB10", vendor="nvidia", unified_memory=True),)


def _field(path: Path, pattern: str) -> str | None:
    match = re.search(f"^{pattern}", sysfs.read_value(path), re.MULTILINE)
    return match[1].strip() if match else None
