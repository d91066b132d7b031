"""Which GPUs a Bento accepts, and which it prefers."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from stowage.api.keys import GPU_RESOURCES
from stowage.api.needs import Resources
from stowage.api.quantity import format_amount
from stowage.api.sharing import Sharing
from stowage.errors import InputError
from stowage.hardware import catalog
from stowage.placement.nodes.node_info import nominal_gb
from stowage.placement.request.images import BUILDS, image_vendor, other_hardware
from stowage.solver.fabric import Device

_LONGEST_IMAGE = 200


@dataclass(frozen=True)
class GpuSelector:
    vendor: str | None = None
    memory_gb: float | None = None
    models: tuple[str, ...] = ()
    preference: tuple[str, ...] = ()
    image_vendor: str | None = None
    """The only vendor whose cards the image can use."""
    image: str = field(default="", compare=False)
    memory_mib: int | None = None
    """The least that each GPU or part must have. `memory_gb` is about the whole card."""
    sharing: tuple[Sharing, ...] = ()

    @classmethod
    def of(cls, resources: Resources, vendor: str | None = None) -> "GpuSelector":
        card = catalog.require_type(resources.gpu_type) if resources.gpu_type else None
        if resources.gpu_memory_mib() == 1:
            raise InputError(
                f"resources.gpuMemory is {resources.gpu_memory}, which is at most 1Mi; "
                "give a unit, as in 8Gi"
            )
        return cls(
            card.vendor if card else vendor,
            card.memory_gb if card else None,
            resources.gpu_models,
            resources.gpu_preference,
            memory_mib=resources.gpu_memory_mib(),
            sharing=tuple(dict.fromkeys(resources.gpu_sharing)),
        )

    def with_image(self, image: str, label_keys: Iterable[str]) -> "GpuSelector":
        """Accepts only the image's vendor, unless the Bento names another by card or node label."""
        vendor = image_vendor(image)
        if vendor is None:
            return replace(self, image=image)
        cards = map(catalog.find_type, (*self.models, *self.preference))
        named = {self.vendor, *(card.vendor for card in cards if card)}
        domains = {key.partition("/")[0] for key in label_keys}
        named |= {name for name, each in GPU_RESOURCES.items() if each.partition("/")[0] in domains}
        overruled = named - {vendor, None}
        return replace(self, image=image, image_vendor=None if overruled else vendor)

    @property
    def warnings(self) -> tuple[str, ...]:
        if word := other_hardware(self.image):
            image = self.image[:_LONGEST_IMAGE]
            return (f"The Bento gets GPUs, but the image {image} seems built for {word}",)
        if image_vendor(self.image) and not self.image_vendor:
            return (f"The Bento asks for GPUs that {self._build} cannot use",)
        return ()

    @property
    def _build(self) -> str:
        return f"the {BUILDS[image_vendor(self.image) or '']} image {self.image[:_LONGEST_IMAGE]}"

    def objection(self, device: Device, vendor: str | None) -> str | None:
        """Why the card is not acceptable, in words that can follow "3 nodes with"."""
        if self.vendor and vendor != self.vendor:
            return "another vendor's GPUs"
        if self.models and not any(_is_named(device, name) for name in self.models):
            return "GPUs that are not in gpuModels"
        if self.image_vendor and vendor not in (None, self.image_vendor):
            return f"GPUs that {self._build} cannot use"
        if self.memory_gb:
            memory_gb = nominal_gb(device)
            if memory_gb is None:
                return "GPUs of unknown memory"
            if memory_gb < self.memory_gb:
                return f"only {memory_gb:g} GB per GPU"
        if self.memory_mib:
            return self.lacks(device.memory_mib or round(1024 * (nominal_gb(device) or 0)))
        return None

    def lacks(self, memory_mib: int | None, each: str = "GPU") -> str | None:
        """Why so much memory is less than `gpuMemory`, in words as for `objection`."""
        if (memory_mib or 0) >= (self.memory_mib or 0):
            return None
        if not memory_mib:
            return "GPUs of unknown memory"
        return f"only {math.floor(10 * memory_mib / 1024) / 10:g} GiB per {each}"

    def tier(self, device: Device) -> int:
        """The card's index in `gpuPreference`, or the list's length if it is not there."""
        places = (index for index, name in enumerate(self.preference) if _is_named(device, name))
        return next(places, len(self.preference))

    def __str__(self) -> str:
        parts = (
            self.vendor,
            self.memory_gb and f"{self.memory_gb:g} GB or more each",
            self.memory_mib and f"gpuMemory {format_amount('memory', self.memory_mib << 20)}",
            " or ".join(self.models),
            self.sharing and f"gpuSharing {' or '.join(self.sharing)}",
        )
        return ", ".join(part for part in parts if part)


def _is_named(device: Device, name: str) -> bool:
    """A catalog key matches every variant of a card. A product name matches only that product."""
    if _plain(name) == _plain(device.name):
        return True
    card = catalog.find_type(name)
    if card is None or device.card is None:
        return False
    if _plain(name) != _plain(card.key) and catalog.identify(name):
        return card == device.card
    return card.key == device.card.key


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
