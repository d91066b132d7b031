"""RDMA network adapters, and which of them each GPU should use."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from stowage.api.inventory import Gpu, Nic
from stowage.hardware import pci
from stowage.runtime import sysfs
from stowage.runtime.cpulist import format_cpulist


def read_nics(root: Path) -> tuple[Nic, ...]:
    """The physical adapters. A virtual function only shares the port of its parent."""
    folders = sorted(root.glob("sys/class/infiniband/*"), key=lambda at: (len(at.name), at.name))
    return tuple(_nic(root, at) for at in folders if not (at / "device/physfn").exists())


def assign_nics(root: Path, gpus: Sequence[Gpu], nics: Sequence[Nic]) -> tuple[Gpu, ...]:
    """Gives each GPU its nearest active NIC. Ties go to the fastest, then the least used."""
    active = [nic for nic in nics if nic.gbps]
    users = Counter[str]()

    def assigned(gpu: Gpu) -> Gpu:
        nearest = _nearest(root, gpu, active)
        if not nearest:
            return gpu
        name = max(nearest, key=lambda nic: (nic.gbps, -users[nic.name])).name
        users[name] += 1
        return replace(gpu, nearest_nic=name)

    return tuple(gpu if gpu.fault else assigned(gpu) for gpu in gpus)


def _nearest(root: Path, gpu: Gpu, nics: Sequence[Nic]) -> list[Nic]:
    """The NICs nearest to a GPU. Empty if the topology is flat, as in many virtual machines."""
    nearness = {
        nic: (
            pci.shared_hops(root, gpu.bus_id, nic.bus_id) if gpu.bus_id and nic.bus_id else 0,
            bool(gpu.numa_nodes) and gpu.numa_nodes == nic.numa_nodes,
        )
        for nic in nics
    }
    best = max(nearness.values(), default=(0, False))
    nearest = [nic for nic in nics if nearness[nic] == best]
    hops, same_node = best
    return nearest if hops > 1 or same_node or len(nearest) == 1 else []


def _nic(root: Path, folder: Path) -> Nic:
    address = (folder / "device").resolve().name
    bus_id = address if (root / sysfs.PCI_DEVICES / address).exists() else None
    near = pci.cpus_near(root, bus_id) if bus_id else frozenset()
    nodes = (node for node, cpus in sysfs.numa_cpus(root).items() if cpus & near)
    ports = sorted(folder.glob("ports/*"))
    layers = (sysfs.read_value(port / "link_layer") for port in ports)
    return Nic(
        name=folder.name,
        bus_id=bus_id,
        numa_nodes=format_cpulist(nodes) or None,
        link_layer=next((layer for layer in layers if layer in ("InfiniBand", "Ethernet")), None),
        gbps=sum(map(_gbps, ports)) or None,
    )


def _gbps(port: Path) -> float:
    rate = re.match(r"([0-9]{1,6}(?:\.[0-9]+)?) Gb/sec", sysfs.read_value(port / "rate"))
    is_active = sysfs.read_value(port / "state").endswith(": ACTIVE")
    return float(rate[1]) if rate and is_active else 0
