"""AMD Instinct cards, from the files that the amdgpu driver keeps in sysfs."""

from pathlib import Path

from stowage.api.inventory import Gpu
from stowage.hardware import pci, pci_ids
from stowage.runtime import sysfs

_ACCELERATOR_CLASS = "0x12"
_MI300A = 0x74A0


def amd_gpus(root: Path, first_index: int) -> tuple[Gpu, ...]:
    """The cards in bus order. Radeon cards and the graphics in a processor are left out."""
    cards = filter(_is_instinct, sysfs.pci_gpus(root, sysfs.AMD))
    return tuple(_gpu(device, index) for index, device in enumerate(cards, first_index))


def link_between(root: Path, a: str, b: str) -> str:
    """XGMI for two cards in the same XGMI hive, otherwise their PCIe path."""
    hive, other = (
        sysfs.read_value(root / sysfs.PCI_DEVICES / bus_id / "xgmi_hive_info/xgmi_hive_id")
        for bus_id in (a, b)
    )
    return "XGMI" if hive == other and hive not in ("", "0") else pci.link_between(root, a, b)


def driver_version(root: Path) -> str | None:
    """The version of AMD's packaged driver. The kernel's built-in driver reports none."""
    return sysfs.read_value(root / "sys/module/amdgpu/version") or None


def _is_instinct(device: Path) -> bool:
    is_accelerator = sysfs.read_value(device / "class").startswith(_ACCELERATOR_CLASS)
    return is_accelerator or pci.hex_value(device / "device") in pci_ids.AMD


def _gpu(device: Path, index: int) -> Gpu:
    device_id = pci.hex_value(device / "device") or 0
    name = pci_ids.AMD.get(device_id) or sysfs.read_value(device / "product_name")
    memory_bytes = sysfs.read_number(device / "mem_info_vram_total") or 0
    serial = sysfs.read_value(device / "unique_id")
    partition = sysfs.read_value(device / "current_compute_partition").lower()
    is_split = partition in ("dpx", "tpx", "qpx", "cpx")
    return Gpu(
        index=index,
        uuid=f"GPU-{serial}" if serial else None,
        name=name or f"AMD device {device_id:04x}",
        vendor="amd",
        memory_mib=memory_bytes // 2**20 or None,
        bus_id=device.name,
        mig=is_split,
        mig_profiles=(partition,) if is_split else (),
        unified_memory=device_id == _MI300A,
    )
