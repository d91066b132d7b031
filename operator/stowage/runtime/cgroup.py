"""What the container's cgroup, of either version, says about its CPUs."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass
from pathlib import Path

from . import sysfs

_SHARES_PER_CPU = 1024
_MOST_CPUS = 256  # The kubelet caps shares at this request.


@dataclass(frozen=True)
class Cgroup:
    cpuset: frozenset[int] = frozenset()
    """Empty if unknown."""
    requests: tuple[int, ...] = ()
    """The whole-CPU requests that Kubernetes would convert to this cgroup's CPU weight."""
    least_request: int = 0
    """A lower bound on the CPU request, which may have been fractional."""


def read_cgroup(root: Path) -> Cgroup:
    """Reads the cpuset, and infers the CPU request from the weight that the kubelet set."""
    cpuset = sysfs.read_list(_find(root, "cpuset", "cpuset.effective_cpus")) or sysfs.read_list(
        _find(root, "", "cpuset.cpus.effective")
    )
    shares = [cpus * _SHARES_PER_CPU for cpus in range(1, _MOST_CPUS + 1)]
    value, scales = sysfs.read_number(_find(root, "cpu", "cpu.shares")), [shares]
    if value is None:
        value = sysfs.read_number(_find(root, "", "cpu.weight"))
        scales = [list(map(convert, shares)) for convert in (_linear_weight, _quadratic_weight)]
    if value is None:
        return Cgroup(cpuset)
    requests = tuple(scale.index(value) + 1 for scale in scales if value in scale)
    return Cgroup(cpuset, requests, max(1, min(bisect_left(scale, value + 1) for scale in scales)))


def _linear_weight(shares: int) -> int:
    """How older container runtimes convert version 1's shares to version 2's weight."""
    return 1 + (shares - 2) * 9999 // 262142


def _quadratic_weight(shares: int) -> int:
    """How newer runtimes convert them (opencontainers/cgroups): one CPU is the default weight."""
    log = math.log2(shares)
    return math.ceil(math.pow(10, (log * log + 125 * log) / 612 - 7 / 34))


def _find(root: Path, controller: str, name: str) -> Path:
    """The path of a file in this process's cgroup. For cgroup v2, `controller` is empty."""
    mount = root / "sys/fs/cgroup" / controller
    for line in sysfs.read_value(root / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        own = mount / path.lstrip("/") / name
        if controller in controllers.split(",") and sysfs.read_value(own):
            return own
    return mount / name  # A container often has its own cgroup mounted at the top.
