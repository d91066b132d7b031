"""Reads `nvidia-smi topo -m`, as printed or as pasted through terminals, chats and editors."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import permutations

from stowage.api.inventory import Gpu, InventorySpec, Nic
from stowage.errors import InputError
from stowage.hardware.links import (
    PCIE_LEVELS,
    SELF,
    UNKNOWN_LINK,
    interconnect_of,
    is_direct,
    linked_groups,
)
from stowage.hardware.smi_cells import nvlinks_in, split_cell, split_labels
from stowage.runtime.cpulist import format_cpulist, parse_cpulist

# Pasting often loses the escape character and keeps the rest.
_STYLE = re.compile(r"(?:\x1b|\^\[|\ufffd|\u241b)?\[[0-9;]*m")
_GPU = re.compile(r"GPU([0-9]{1,4})")
_CELL = re.compile(r"(\s*)(\[[^\[\]]*\]|\S+)")
_LOCALITY_TITLE = re.compile(r"CPU\s+Affinity|NUMA\s+Affinity|GPU\s+NUMA\s+ID")
_NIC_LEGEND = re.compile(r"^[^\S\n]*(NIC[0-9]+):[^\S\n]+(\S+)", re.MULTILINE)
_WHOLE = "give the whole output of nvidia-smi topo -m"


@dataclass(frozen=True)
class _Header:
    gpus: list[str]
    nics: list[str]
    locality_columns: int


@dataclass(frozen=True)
class _Row:
    gpu_links: tuple[str, ...]
    nic_links: tuple[str, ...]
    cpus: str | None
    numa_nodes: str | None
    lacks_cells: bool


def has_matrix(text: str) -> bool:
    """Whether the text includes the output of `nvidia-smi topo -m`."""
    return any(map(_header, _STYLE.sub("", text).splitlines()))


def parse_topo(text: str) -> InventorySpec:
    """Parses the matrix. Its CPU lists can be incomplete, so prefer sysfs for those."""
    text = _STYLE.sub("", text)
    header, rows = _matrix(text.splitlines())
    links = tuple(row.gpu_links for row in rows)
    _require_symmetry(header.gpus, links)
    _require_whole_cpulists(header.gpus, rows)
    legend = dict(_NIC_LEGEND.findall(text))
    nics = [legend.get(label, label) for label in header.nics]
    gpus = tuple(
        Gpu(
            index=int(label.removeprefix("GPU")),
            vendor="nvidia",
            cpu_affinity=row.cpus,
            numa_nodes=row.numa_nodes,
            nearest_nic=nic,
        )
        for label, row, nic in zip(header.gpus, rows, _nearest_nics(rows, nics), strict=True)
    )
    return InventorySpec(
        gpus=gpus,
        links=links,
        interconnect=interconnect_of(links),
        linked_groups=tuple(tuple(gpus[n].index for n in group) for group in linked_groups(links)),
        nics=tuple(Nic(name=name, numa_nodes=_nic_numa(rows, n)) for n, name in enumerate(nics)),
    )


def _matrix(lines: Sequence[str]) -> tuple[_Header, list[_Row]]:
    found = ((number, header) for number, line in enumerate(lines) if (header := _header(line)))
    start, header = next(found, (0, None))
    if header is None:
        raise InputError(f"found no header line that starts with GPU0; {_WHOLE}")
    body = ((n, line) for n, line in enumerate(lines[start + 1 :], start + 2) if line.strip())
    rows, nvlinks = [], nvlinks_in("\n".join(lines))
    for label in header.gpus:
        number, line = next(body, (0, ""))
        cells = _cells(line, nvlinks)
        if not cells or cells[0][1] != label:
            raise InputError(
                f"the matrix is truncated or its lines are wrapped: the header has "
                f"{len(header.gpus)} GPU(s), but the row of {label} is missing; {_WHOLE}"
            )
        try:
            rows.append(_row(cells[1:], header))
        except ValueError as error:
            raise InputError(f"line {number} is truncated or damaged: {error}; {_WHOLE}") from error
    return header, rows


def _header(line: str) -> _Header | None:
    devices = split_labels(_LOCALITY_TITLE.split(line)[0])
    gpus = [label for label in devices if _GPU.fullmatch(label)]
    if not gpus or devices[: len(gpus)] != gpus or SELF in devices:
        return None
    columns = len(_LOCALITY_TITLE.findall(line))
    # Without titles, a line about one GPU is more likely a warning than a header.
    is_header = columns or len(gpus) > 1 or devices == gpus
    return _Header(gpus, devices[len(gpus) :], columns) if is_header else None


def _cells(line: str, nvlinks: Collection[str]) -> list[tuple[str, str]]:
    """Each cell with the space before it. A link split from a word reuses that word's space."""
    return [
        (gap if n == 0 or (cell[0].isalpha() and cell != UNKNOWN_LINK) else "", cell)
        for gap, word in _CELL.findall(line.strip())
        for n, cell in enumerate(split_cell(word, nvlinks))
    ]


def _row(cells: Sequence[tuple[str, str]], header: _Header) -> _Row:
    gpus, devices = len(header.gpus), len(header.gpus) + len(header.nics)
    if len(cells) < gpus:
        raise ValueError(f"the row has {len(cells)} of {gpus} GPU links")
    links = [_link(word) for _, word in cells[:devices]]
    links += [UNKNOWN_LINK] * (devices - len(links))
    cpus, numa_nodes = _locality(cells, devices, header.locality_columns)
    return _Row(
        gpu_links=tuple(links[:gpus]),
        nic_links=tuple(links[gpus:]),
        cpus=_list(cpus),
        numa_nodes=_list(numa_nodes),
        lacks_cells=len(cells) < devices + header.locality_columns,
    )


def _locality(cells: Sequence[tuple[str, str]], devices: int, columns: int) -> tuple[str, str]:
    """The CPU and NUMA cells. An empty cell shows only as a wider gap before the next."""
    words = [word for _, word in cells[devices:]]
    if 0 < len(words) < columns:
        gaps = _gap_widths(cells)
        is_wide = gaps[devices] >= 2 * min(gaps[:devices])
        # If pasting collapsed the gaps, a single number before the last column is a NUMA node.
        if is_wide or (len(words) == 2 and words[0].isdigit()):
            words.insert(0, "")
        if cells[-1][0].count("\t") > 2:
            words.pop()
    cpus, numa_nodes, *_ = (*words[:columns], "", "")
    return cpus, numa_nodes


def _gap_widths(cells: Sequence[tuple[str, str]]) -> list[int]:
    """The width of the gap before each cell, less the space that pads each side of the X."""
    words = ["", *(word for _, word in cells)]
    return [
        max(1, len(gap) - (SELF in (word, before) and " " in gap))
        for (gap, word), before in zip(cells, words, strict=False)
    ]


def _is_unknown(word: str) -> bool:
    return word in ("", UNKNOWN_LINK) or word.startswith("[")


def _link(word: str) -> str:
    if _is_unknown(word):
        return UNKNOWN_LINK
    if word == "SOC":  # What old drivers call SYS.
        return "SYS"
    if word in (SELF, "C2C", *PCIE_LEVELS) or is_direct(word):
        return word
    raise ValueError(f"{word!r} is not a link such as NV2 or PIX")


def _list(word: str) -> str | None:
    return None if _is_unknown(word) else format_cpulist(parse_cpulist(word.rstrip(",-")))


def _require_symmetry(labels: Sequence[str], links: Sequence[Sequence[str]]) -> None:
    for a, row in enumerate(links):
        for b, link in enumerate(row):
            back = links[b][a]
            if (link == SELF) != (a == b) or (link != back and UNKNOWN_LINK not in (link, back)):
                raise InputError(
                    f"the matrix is truncated or damaged: {labels[a]} to {labels[b]} is {link}, "
                    f"and the way back is {back}; {_WHOLE}"
                )


def _require_whole_cpulists(labels: Sequence[str], rows: Sequence[_Row]) -> None:
    """Refuses a CPU list that ran into its NUMA node, such as `64-95` and `0` as `64-950`.

    That is a valid list, so only the other rows show the fault. Each list is one NUMA node's
    CPUs, and two that start at different CPUs have none in common.
    """
    named = zip(labels, rows, strict=True)
    lists = [(label, row, set(parse_cpulist(row.cpus))) for label, row in named if row.cpus]
    for (label, row, cpus), (other, _, others) in permutations(lists, 2):
        if row.lacks_cells and min(cpus) != min(others) and cpus & others:
            raise InputError(
                f"the row of {label} lacks a cell, and its CPUs {row.cpus} overlap those of "
                f"{other}: the tab before its NUMA node may be lost; {_WHOLE}"
            )


def _nearest_nics(rows: Sequence[_Row], nics: Sequence[str]) -> list[str | None]:
    """Each GPU's nearest NIC. Ties go to its own NUMA node, then to the least used NIC."""
    homes = [_nic_numa(rows, nic) for nic in range(len(nics))]
    taken = Counter[str | None]()
    nearest = []
    for row in rows:
        paths = [
            (PCIE_LEVELS.index(link), homes[n] != row.numa_nodes, taken[nics[n]], n)
            for n, link in enumerate(row.nic_links)
            if link in PCIE_LEVELS
        ]
        nearest.append(nics[min(paths)[-1]] if paths else None)
        taken[nearest[-1]] += 1
    return nearest


def _nic_numa(rows: Sequence[_Row], nic: int) -> str | None:
    """Infers a NIC's NUMA node, which the matrix omits, from the GPUs nearest to it."""
    for level in PCIE_LEVELS[:-1]:
        if nodes := {row.numa_nodes for row in rows if row.nic_links[nic] == level}:
            return nodes.pop() if len(nodes) == 1 else None
    return None
