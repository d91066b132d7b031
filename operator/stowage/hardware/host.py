"""A machine's CPUs, memory and NUMA nodes."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from stowage.api.inventory import NumaNode
from stowage.errors import InputError
from stowage.runtime import sysfs
from stowage.runtime.cpulist import format_cpulist

_PLATFORMS = {"darwin": "macos", "win32": "windows"}


@dataclass(frozen=True, kw_only=True)
class Host:
    platform: str
    cpus: frozenset[int]
    cores: tuple[frozenset[int], ...]
    memory_mib: int | None
    numa_nodes: tuple[NumaNode, ...] = ()


def local_host(root: Path) -> Host:
    """This machine, from the `sys/` under `root`, or without NUMA detail where there is none."""
    memory_mib = psutil.virtual_memory().total // 2**20
    if sysfs.online_cpus(root):
        return _read_host(root, _total_mib(root / "proc/meminfo") or memory_mib)
    cpus = range(psutil.cpu_count() or 1)
    return Host(
        platform=_PLATFORMS.get(sys.platform, sys.platform),
        cpus=frozenset(cpus),
        cores=tuple(frozenset({cpu}) for cpu in cpus),
        memory_mib=memory_mib,
    )


def recorded_host(root: Path) -> Host:
    """The machine whose `sys/` and `proc/` were copied to `root`."""
    if not sysfs.online_cpus(root):
        raise InputError(
            f"{root} has no CPUs in sys/devices/system/cpu; "
            "name a directory that holds a copy of a machine's sys/ and proc/"
        )
    return _read_host(root, _total_mib(root / "proc/meminfo"))


def _read_host(root: Path, memory_mib: int | None) -> Host:
    cpus = sysfs.online_cpus(root)
    return Host(
        platform="linux",
        cpus=cpus,
        cores=tuple(sysfs.physical_cores(root, cpus)),
        memory_mib=memory_mib,
        numa_nodes=tuple(
            NumaNode(
                id=node,
                cpus=format_cpulist(node_cpus),
                memory_mib=_total_mib(root / sysfs.NUMA_NODES / f"node{node}/meminfo"),
            )
            for node, node_cpus in sysfs.numa_cpus(root).items()
        ),
    )


def _total_mib(meminfo: Path) -> int | None:
    match = re.search(r"MemTotal:\s*([0-9]{1,15}) kB", sysfs.read_value(meminfo))
    return int(match[1]) // 1024 if match else None
