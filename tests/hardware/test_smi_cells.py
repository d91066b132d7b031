import pytest

from stowage.errors import InputError
from stowage.hardware.smi_topo import parse_topo

MATRIX = """\
\tGPU0\tGPU1\tGPU2\tNIC0\tmlx5_1\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID
GPU0\tX\tNV12\tSYS\tPIX\tNODE\t0-15,32-47\t0\tN/A
GPU1\tNV12\tX\tPHB\tPXB\tPIX\t0-15,32-47\t0\tN/A
GPU2\tSYS\tPHB\tX\tSYS\tSYS\t16-31\t1\tN/A
"""


def test_losing_any_tab_that_is_not_between_two_numbers_changes_nothing():
    tabs = [n for n, letter in enumerate(MATRIX) if letter == "\t"]
    lost = [n for n in tabs if not (MATRIX[n - 1] + MATRIX[n + 1]).isdigit()]
    for gone in [*([n] for n in lost), lost]:
        joined = "".join(letter for n, letter in enumerate(MATRIX) if n not in gone)
        assert parse_topo(joined) == parse_topo(MATRIX), joined


def test_the_way_back_tells_where_an_nvlink_count_ends():
    spec = parse_topo("GPU0 GPU1 CPU Affinity\nGPU0 X NV120-31\nGPU1 NV12 X 0-31\n")
    assert (spec.links[0][1], spec.gpus[0].cpu_affinity) == ("NV12", "0-31")


def test_a_word_that_is_not_made_of_whole_cells_is_refused():
    with pytest.raises(InputError, match="'PIXNOD' is not a link"):
        parse_topo(MATRIX.replace("PIX\tNODE", "PIXNOD"))


def two_sockets(first, second):
    header = "\tGPU0\tGPU1\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID"
    return f"{header}\nGPU0\tX\tSYS\t{first}\nGPU1\tSYS\tX\t{second}\n"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("0-31,64-950\tN/A", "32-63,96-127\t1\tN/A"),
        ("0-31,64-950\tN/A", "32-63,96-1271\tN/A"),
        ("0-310N/A", "32-631N/A"),
        ("0-710\t2", "72-143\t1\t10"),
    ],
)
def test_a_cpu_list_that_ran_into_its_numa_node_is_refused(first, second):
    with pytest.raises(InputError, match=r"row of GPU0 lacks a cell, .* overlap those of GPU1"):
        parse_topo(two_sockets(first, second))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("0-31\t0", "32-63\t1", ["0-31", "32-63"]),
        ("0-31,", "0-31,64-95\t0\tN/A", ["0-31", "0-31,64-95"]),
        ("0-63\tN/A\tN/A", "32-63\t1\tN/A", ["0-63", "32-63"]),
    ],
)
def test_short_rows_and_overlapping_lists_are_each_read_alone(first, second, expected):
    assert [gpu.cpu_affinity for gpu in parse_topo(two_sockets(first, second)).gpus] == expected
