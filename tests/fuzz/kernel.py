"""A target for what discovery and pinning read from `sys/` and `proc/`."""

import tempfile
from pathlib import Path

from stowage.api.base import to_data
from stowage.api.inventory import InventorySpec
from stowage.api.parsing import parse
from stowage.hardware.discovery import read_recording
from stowage.hardware.labels import node_labels
from stowage.runtime.cgroup import read_cgroup
from tests.fuzz.target import BETWEEN_PARTS, Target, parts

CPU, NODE = "sys/devices/system/cpu", "sys/devices/system/node"
NVIDIA, AMD = "sys/bus/pci/devices/0000:01:00.0", "sys/bus/pci/devices/0000:02:00.0"
MODULE, PORT = "proc/driver/nvidia/gpus/0000:01:00.0", "sys/class/infiniband/mlx5_0/ports/1"
FILES = {
    f"{CPU}/online": "0-3",
    f"{CPU}/cpu0/topology/thread_siblings_list": "0,2",
    f"{CPU}/cpu0/cache/index3/level": "3",
    f"{CPU}/cpu0/cache/index3/shared_cpu_list": "0-3",
    f"{NODE}/node0/cpulist": "0,2",
    f"{NODE}/node0/meminfo": "Node 0 MemTotal: 65536000 kB",
    f"{NODE}/node1/cpulist": "1,3",
    "proc/meminfo": "MemTotal: 131072000 kB",
    f"{NVIDIA}/vendor": "0x10de",
    f"{NVIDIA}/class": "0x030200",
    f"{NVIDIA}/device": "0x2330",
    f"{NVIDIA}/numa_node": "0",
    f"{MODULE}/information": "Model: NVIDIA H100 80GB HBM3\nGPU UUID: GPU-0a-1b",
    f"{MODULE}/numa_status": "Size: 400000000",
    f"{AMD}/vendor": "0x1002",
    f"{AMD}/class": "0x120000",
    f"{AMD}/device": "0x7400",
    f"{AMD}/product_name": "AMD Instinct MI300X",
    f"{AMD}/mem_info_vram_total": "206141652992",
    f"{AMD}/current_compute_partition": "SPX",
    f"{AMD}/local_cpulist": "",
    f"{AMD}/local_cpus": "00000000,0000000a",
    "sys/module/amdgpu/version": "6.8.5",
    f"{PORT}/rate": "400 Gb/sec (4X NDR)",
    f"{PORT}/state": "4: ACTIVE",
    "proc/self/cgroup": "2:cpu,cpuacct:/\n0::/pod",
    "sys/fs/cgroup/cpu/cpu.shares": "",
    "sys/fs/cgroup/pod/cpu.weight": "79",
    "sys/fs/cgroup/pod/cpuset.cpus.effective": "0-1",
}


def tree(**changed):
    """The input with other contents for the files of these names."""
    return BETWEEN_PARTS.join(changed.get(Path(name).name, text) for name, text in FILES.items())


def sysfs(data):
    """Each part is one of `FILES`. What is found must be fit for the API server."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in zip(FILES, parts(data), strict=False):
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        read_cgroup(Path(folder))
        inventory = read_recording(Path(folder))
    node_labels(inventory)
    assert parse(to_data(inventory), InventorySpec) == inventory


TARGETS = {"sysfs": Target(sysfs, (tree(), tree(**{"cpu.shares": "2048", "numa_node": "-1"})))}
