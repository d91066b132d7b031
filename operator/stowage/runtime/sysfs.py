"""Reads CPUs, NUMA nodes and the locality of PCI devices from a `sys/` tree.

`root` is the directory that holds `sys/`. Whatever is missing or unreadable is unknown.
"""

from __future__ import annotations

import re
from pathlib import Path

from .cpulist import parse_cpulist

_CPUS = "sys/devices/system/cpu"
NUMA_NODES = "sys/devices/system/node"
PCI_DEVICES = "sys/bus/pci/devices"
NVIDIA = "0x10de"
AMD = "0x1002"
# VGA, 3D and other display controllers, and accelerators. Switches and audio have other classes.
_GPU_CLASSES = ("0x0300", "0x0302", "0x0380", "0x1200")


def read_value(path: Path) -> str:
    """A file's text without the space around it; empty if it cannot be read."""
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip("\0 \t\r\n")
    except (OSError, ValueError):  # A path that was read from a damaged file may hold a NUL.
        return ""


def read_number(path: Path) -> int | None:
    text = read_value(path)
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else None


def online_cpus(root: Path) -> frozenset[int]:
    """The CPUs that the machine has online, whichever of them this process may use."""
    return read_list(root / _CPUS / "online") or frozenset(
        cpu
        for cpu, folder in numbered(root / _CPUS, "cpu").items()
        if read_value(folder / "online") != "0"
    )


def physical_cores(root: Path, cpus: frozenset[int]) -> list[frozenset[int]]:
    """`cpus` grouped by core, with the cores of one last-level cache next to each other."""
    ranked = []
    seen: set[int] = set()
    for cpu in sorted(cpus):
        if cpu not in seen:
            folder = root / _CPUS / f"cpu{cpu}"
            siblings = read_list(folder / "topology/thread_siblings_list")
            core = ((siblings & cpus) - seen) | {cpu}
            seen |= core
            ranked.append((min(_l3_cpus(folder), default=cpu), cpu, core))
    return [core for _, _, core in sorted(ranked)]


def numa_cpus(root: Path) -> dict[int, frozenset[int]]:
    """The online CPUs of each NUMA node that has any. GPU memory can be a node without CPUs."""
    online = online_cpus(root)
    nodes = {
        node: read_list(folder / "cpulist") & online
        for node, folder in numbered(root / NUMA_NODES, "node").items()
    }
    return {node: cpus for node, cpus in nodes.items() if cpus}


def parse_bus_id(text: str) -> str | None:
    """A PCI address as sysfs writes it, 0000:9e:00.0, from the driver's 00000000:9E:00.0."""
    match = re.fullmatch(r"([0-9a-f]+):([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", text.strip().lower())
    return f"{int(match[1], 16):04x}:{match[2]}" if match else None


def pci_gpus(root: Path, vendor: str) -> list[Path]:
    """The folders of a vendor's GPUs, in bus order, except those passed through to a VM."""
    return [
        device
        for device in sorted((root / PCI_DEVICES).glob("*"))
        if read_value(device / "vendor") == vendor
        and read_value(device / "class").startswith(_GPU_CLASSES)
        and "vfio" not in driver_name(device)
    ]


def driver_name(device: Path) -> str:
    link = device / "driver"
    return link.readlink().name if link.is_symlink() else ""


def cpus_near(root: Path, bus_id: str) -> frozenset[int]:
    """The CPUs beside a PCI device; empty if the firmware does not say."""
    folder = root / PCI_DEVICES / bus_id
    node = read_value(folder / "numa_node")
    # Without a NUMA node, the kernel lists every CPU in local_cpulist, so locality is unknown.
    if node == "-1":
        return frozenset()
    return read_list(folder / "local_cpulist") or read_list(
        root / NUMA_NODES / f"node{node}" / "cpulist"
    )


def _l3_cpus(cpu_folder: Path) -> frozenset[int]:
    for cache in numbered(cpu_folder / "cache", "index").values():
        if read_value(cache / "level") == "3":
            return read_list(cache / "shared_cpu_list")
    return frozenset()


def read_list(path: Path) -> frozenset[int]:
    try:
        return parse_cpulist(read_value(path))
    except ValueError:
        return frozenset()


def numbered(parent: Path, prefix: str) -> dict[int, Path]:
    """The entries named `prefix` and a number, in the order of their numbers."""
    suffixes = ((path.name.removeprefix(prefix), path) for path in parent.glob(f"{prefix}*"))
    return dict(sorted((int(suffix), path) for suffix, path in suffixes if suffix.isdecimal()))
