"""Inputs that once got past a parser, or crashed it. No atheris is needed."""

import json

import pytest

from tests.fuzz.clusters import PRICED, dumped, without_agent
from tests.fuzz.kernel import tree
from tests.fuzz.runtime import HEADER, PLANS
from tests.fuzz.target import BETWEEN_PARTS
from tests.fuzz.targets import TARGETS

LONG, PRODUCT = "9" * 5000, "nvidia.com/gpu.product"


def changed(text, **values):
    return json.dumps(json.loads(text) | values)


def dump_with(**values):
    node, placement, *others = dumped()[1]
    return json.dumps([node, placement | {"spec": placement["spec"] | values}, *others])


def pages(*tokens):
    full = "vllm:num_requests_running 1\nvllm:kv_cache_usage_perc 1\nvllm:generation_tokens_total"
    return BETWEEN_PARTS.join(f"{full} {each}" for each in tokens)


FINDINGS = [
    ("yaml", "a: !!bool maybe"),
    ("yaml", "a: !!int ''"),
    ("yaml", "a: !!float ''"),
    ("quantity", LONG),
    ("fleet", "nodes: [{name: a, gpu: L4, gpuMemoryMiB: " + "9" * 200 + "}]"),
    ("fleet", "nodes: [{name: a, networkGbps: .inf}]"),
    ("nccl", f"Rank {LONG} Pid 1 on a device 0 [0x1]"),
    ("gemm", "m,n,k,late\rncy_ms"),
    ("hostlist", "[1]" * 2000),
    ("metrics", 'vllm:num_requests_running 1a{b="c"} 3'),
    ("plan", "[" * 5000),
    ("plan", changed(PLANS[0], pods="a")),
    ("plan", changed(PLANS[0], pods=10**400)),
    ("plan", changed(PLANS[0], prediction=1)),
    ("plan", changed(PLANS[0], prediction={"flopsPerStep": "a"})),
    ("axolotl", '{"fsdp_config": "[[1, 2]]"}'),
    ("template", r'{"spec": "\ud800"}'),
    ("template", r'{"spec": {"\ud800": 1}}'),
    ("dump", dump_with(gpus=10**400)),
    ("dump", dump_with(pods=[{"node": "l4-0", "gpus": 10**400}])),
    ("dump", dump_with(prediction={"dollarsPerHour": "nan"})),
]
# These crashed a parser that should take them, or pass over what is wrong in them.
ACCEPTED = [
    ("metrics", pages(*(f"{number}e-315" for number in range(12)), "1e9")),
    ("node", json.dumps(without_agent(PRICED, {PRODUCT: f"A100-MIG-2g.{LONG}gb"}))),
    ("sysfs", tree(cgroup="0::/\0")),
    ("sysfs", tree(numa_status=f"Size: {LONG}")),
    ("sysfs", tree(meminfo=f"MemTotal: {LONG} kB", mem_info_vram_total=LONG)),
    ("sysfs", tree(rate=f"{LONG} Gb/sec", **{"cpu.weight": LONG})),
    ("resume", BETWEEN_PARTS.join(["{}", "{}", HEADER])),
    ("resume", BETWEEN_PARTS.join(["{}", "[]", HEADER])),
    ("resume", BETWEEN_PARTS.join(["{}", "{}", '{"a": {"data_offsets": []}}'])),
    ("resume", BETWEEN_PARTS.join(["{}", "{}", '{"a": {"data_offsets": [0, 1e999]}}'])),
]


@pytest.mark.parametrize(("name", "text"), FINDINGS, ids=lambda value: ascii(value[:24]))
def test_a_finding_is_refused(name, text):
    with pytest.raises(TARGETS[name].refusal):
        TARGETS[name].parse(text.encode())


@pytest.mark.parametrize(("name", "text"), ACCEPTED, ids=lambda value: ascii(value[:24]))
def test_a_harmless_finding_is_accepted(name, text):
    TARGETS[name].parse(text.encode())


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_are_accepted_so_that_fuzzing_starts_deep(name):
    for seed in TARGETS[name].seeds:
        TARGETS[name].parse(seed.encode())
