import re
from dataclasses import replace

import msgspec
import pytest
import yaml

from stowage.api.job import Parallelism, Training
from stowage.solver.fabric import Device
from stowage.solver.solution import Illegal, Infeasible, Unsupported
from stowage.solver.task import Task
from stowage.solver.training import search, space
from stowage.solver.training.layer_table import layer_table
from stowage.solver.training.memory import STATED_ERROR
from stowage.solver.training.search import fewest_gpus, runners_up, solve_training
from tests.solver.training.search_cases import fabric, model, with_memory

SMALL, LARGE, NODE = model(), model(80, 8192, 64), fabric()
MOE = model(1, ffn=4096, vocab=1024, experts=16, experts_per_token=2, expert_ffn=4096)
SPELLED_OUT = {"tensor": 1, "pipeline": 1, "micro_batch": 1, "zero": 1, "recompute": "none"}


def solve(shape=SMALL, hardware=NODE, host=0, job=None, **pins):
    return solve_training(shape, Training(**job or {}), Parallelism(**pins), hardware, host)


def refusal(kind=Infeasible, **arguments):
    with pytest.raises(kind) as caught:
        solve(**arguments)
    return str(caught.value)


@pytest.mark.parametrize(
    ("framework", "expert", "warns"),
    [("megatron", 16, True), ("megatron", 8, False), ("deepspeed", 16, False)],
)
def test_a_time_that_assumes_deepep_says_so(framework, expert, warns):
    job = {"framework": framework}
    solution = solve(MOE, fabric(2), job=job, tensor=1, expert=expert)
    assert any("DeepEP" in each for each in solution.warnings) is warns


def test_every_key_is_decided_and_the_parts_add_up():
    solution = solve(LARGE, fabric(8))
    layout, prediction = solution.parallelism, solution.prediction
    assert None not in msgspec.structs.astuple(layout)
    assert layout.tensor * layout.pipeline * layout.data * layout.context == 64
    parts = sum(prediction.step_parts_seconds.values())
    assert parts == pytest.approx(prediction.step_seconds, rel=2e-3)
    assert prediction.memory_gib["weights"] < prediction.memory_gib["total"] < 80
    assert 0.2 < prediction.mfu < 0.8
    assert (solution.warnings, prediction.unvalidated, prediction.host_memory_gib) == ((), (), None)


def test_a_chosen_layout_pinned_gives_itself():
    chosen = solve(LARGE, fabric(4))
    assert solve(LARGE, fabric(4), **msgspec.structs.asdict(chosen.parallelism)) == chosen


def test_a_tie_goes_to_the_simpler_layout():
    layout = solve(model(4, 1024, 8), fabric(gpus=1)).parallelism
    assert (layout.zero, layout.recompute, layout.offload) == (0, "none", ())


def test_full_recompute_and_a_zero_level_pinned_alone_cover_everything():
    layout = solve(recompute="full", zero=3, job={"framework": "fsdp"}).parallelism
    assert (layout.recompute_layers, layout.zero_group) == (32, 8)


def test_stages_may_be_uneven():
    assert solve(model(layers=31), fabric(gpus=3), tensor=1).parallelism.pipeline == 3


@pytest.mark.parametrize(
    ("framework", "pins", "cause"),
    [
        ("megatron", {"tensor": 3}, "tensor: 3 does not divide 32 attention heads"),
        ("megatron", {"pipeline": 64}, "more stages than the model's 32 layers"),
        ("megatron", {"expert": 2}, "needs a model with experts"),
        ("megatron", {"micro_batch": 5}, "microBatch: 5 does not divide globalBatch 512"),
        ("megatron", {"pipeline": 1, "virtual_stages": 2}, "more than one pipeline stage"),
        ("megatron", {"recompute": "none", "recompute_layers": 3}, "contradicts"),
        ("megatron", {"offload": ("parameters",)}, "it offloads [optimizer]"),
        ("megatron", {"zero": 0, "offload": ("optimizer",)}, "needs zero: 1 or more"),
        ("deepspeed", {"pipeline": 2, "zero": 2}, "cannot run zero: 2 with pipeline stages"),
        ("bmtrain", {"zero": 1}, "it has 2, 3"),
        ("tutel", {"tensor": 2}, "tutel does not support tensor: 2"),
    ],
)
def test_pins_that_no_count_makes_legal_are_refused_by_name(framework, pins, cause):
    assert cause in refusal(Illegal, job={"framework": framework}, **pins)
    with pytest.raises(Illegal, match=re.escape(cause)):
        fewest_gpus(SMALL, Training(framework=framework), Parallelism(**pins), NODE.device)


def test_pins_that_miss_the_count_give_their_product():
    message = refusal(Illegal, tensor=4, pipeline=4)
    assert "tensor: 4 x pipeline: 4 is 16, which does not make up 8 GPUs" in message


@pytest.mark.parametrize(
    ("pins", "changes"),
    [
        ({"tensor": 3}, 1),
        (SPELLED_OUT | {"context": 1, "micro_batch": 16}, 1),
        ({"tensor": 3, "micro_batch": 5, "expert": 2, "recompute": "full"}, 3),
    ],
)
def test_the_nearest_setting_changes_few_pins_and_works(pins, changes):
    remedy = refusal(**pins).split("the nearest setting that works is ")[1]
    written, changed = msgspec.to_builtins(Parallelism(**pins)), yaml.safe_load(f"{{{remedy}}}")
    assert len(changed.keys() & written.keys()) == changes
    mended = msgspec.convert(written | changed, Parallelism)
    assert solve_training(SMALL, Training(), mended, NODE, 0).warnings == ()


def test_only_a_fully_pinned_layout_is_placed_when_it_nearly_fits():
    total_mib = solve(**SPELLED_OUT).prediction.memory_gib["total"] * 1024
    close = with_memory(NODE, int(total_mib / (1 + STATED_ERROR / 2)))
    solution = solve(hardware=close, host=2**40, **SPELLED_OUT)
    assert solution.parallelism.offload == ()
    assert "may run out of memory" in solution.warnings[0]
    assert solve(hardware=close, tensor=1, micro_batch=1).warnings == ()
    far = with_memory(NODE, int(total_mib / (1 + 2 * STATED_ERROR)))
    assert "GiB per GPU with headroom" in refusal(hardware=far, context=1, **SPELLED_OUT)


def test_offload_needs_host_memory_and_is_marked_unvalidated():
    job = {"framework": "deepspeed"}
    prediction = solve(LARGE, job=job, host=2**42).prediction
    assert prediction.unvalidated == ("offload",)
    assert prediction.host_memory_gib > 64
    assert "of host memory per pod" in refusal(shape=LARGE, job=job, host=2**36)


def test_a_missed_target_gives_both_times():
    message = refusal(job={"target_step_seconds": 0.5})
    assert re.search(r"takes [\d.]+ s a step; targetStepSeconds is 0.5", message)


def test_a_card_without_the_precision_names_the_one_to_use():
    assert "precision to fp16" in refusal(Unsupported, hardware=fabric(card="nvidia-tesla-t4"))
    assert "is unknown" in refusal(Unsupported, hardware=with_memory(NODE, None))


def test_guessed_speeds_earn_a_warning():
    unknown = replace(fabric(2, gbps=None), device=Device("New GPU", None, 81920, (9, 0)))
    assert "guessed GPU and network speeds" in solve(hardware=unknown).warnings[0]


def test_the_pipeline_degree_of_the_pipemoe_paper_is_3():
    cards = fabric(4, 4, "nvidia-rtx-2080-ti", 100.0, "pcie")
    job = {"framework": "tutel", "global_batch": 128, "sequence_length": 1024, "precision": "fp32"}
    solution = solve(MOE, cards, job=job, micro_batch=8, expert=16)
    assert solution.parallelism.pipeline_degree == 3
    assert (solution.prediction.advice, solution.prediction.unvalidated) == (
        (),
        ("pipelineDegree",),
    )


def test_a_pipeline_degree_that_is_only_advice_earns_no_overlap():
    plain, chunked = (solve(MOE, expert=8, pipeline_degree=each) for each in (1, 4))
    assert chunked.parallelism.pipeline_degree == 4
    assert chunked.prediction.advice == ("pipelineDegree",)
    assert chunked.prediction.step_seconds == plain.prediction.step_seconds


def test_a_space_too_large_is_sampled_with_a_warning(monkeypatch):
    monkeypatch.setattr(space, "_MOST_SPLITS", 100)
    assert "too many layouts" in solve().warnings[0]


def test_the_bound_on_gpus_rises_with_a_target():
    bounds = [
        fewest_gpus(LARGE, Training(target_step_seconds=seconds), Parallelism(), NODE.device)
        for seconds in (None, 1)
    ]
    assert 1 < bounds[0] < 500 < bounds[1]


def test_runners_up_differ_and_say_why_they_lost():
    best = solve(LARGE, fabric(8))
    losers = runners_up(LARGE, Training(), Parallelism(), fabric(8), 0)
    assert len({best.parallelism, *(each.parallelism for each in losers)}) == 6
    for each in losers:
        faster = each.prediction.step_seconds < best.prediction.step_seconds
        assert ("out of memory" if faster else "slower") in each.why


@pytest.mark.parametrize("framework", ["megatron", "fsdp", "deepspeed"])
def test_the_runner_up_that_runs_out_of_memory_misses_narrowly(framework):
    job = Training(framework=framework, global_batch=512, sequence_length=16384)
    first = runners_up(SMALL, job, Parallelism(), with_memory(NODE, 40960), 0)[0]
    needed = re.search(r"faster, but out of memory: it needs ([\d.]+) GiB", first.why)
    assert 40 < float(needed[1]) < 60


def test_activations_are_not_offloaded_beside_a_partial_recompute():
    job = {"framework": "deepspeed"}
    message = refusal(Illegal, job=job, offload=("activations",), recompute_layers=4)
    assert "of every layer" in message
    layout = solve(host=2**40, job=job, offload=("activations",)).parallelism
    assert layout.recompute_layers == SMALL.layers


def test_a_task_finds_the_nearest_setting_only_when_its_refusal_is_read(monkeypatch):
    asked = []
    monkeypatch.setattr(search, "nearest_setting", lambda *job: asked.append(job))
    error = Task(Parallelism(), LARGE, Training()).solve(fabric(1, 2), 1)
    assert not asked
    assert "GiB" in str(error)
    assert asked


def test_the_layer_table_follows_interleaved_chunks_round_the_stages():
    layout = Parallelism(pipeline=2, virtual_stages=2, recompute="full", recompute_layers=2)
    table = layer_table(model(layers=12), layout)
    rows = [(run.first_layer, run.last_layer, run.stage, run.recompute) for run in table]
    assert rows[:4] == [(0, 0, 0, "full"), (1, 2, 0, "none"), (3, 3, 1, "full"), (4, 5, 1, "none")]
    assert rows[4:] == [(first + 6, last + 6, *rest) for first, last, *rest in rows[:4]]


def test_the_layer_table_gives_spare_layers_to_early_stages():
    table = layer_table(model(layers=7), Parallelism(pipeline=3, zero=1))
    assert [(run.last_layer, run.zero) for run in table] == [(2, 1), (4, 1), (6, 1)]
