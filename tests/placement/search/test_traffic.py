"""Sizing by traffic and price."""

import math
import re

import pytest

from stowage.launch.options import LaunchOptions
from stowage.lifecycle.plan import plan
from stowage.placement.scheduler.explanation import Ranking, explain
from stowage.placement.search.context import Context
from stowage.placement.search.decide import decide, rank
from stowage.placement.search.refusal import Reason, Refusal
from tests.builders import H100, L4, LLAMA_8B, LLAMA_70B, bento, decision, occupy, state
from tests.parts import MIXED
from tests.team_builders import team

# The on-demand prices of AWS's p5.48xlarge, g6e.12xlarge and g6.12xlarge in us-east-1, July 2026.
P5 = {**H100, "count": 4, "pricePerHour": 55.04}
G6E = {**L4, "name": "l40s", "gpu": "NVIDIA L40S", "memory": "384Gi", "count": 8}
G6E["pricePerHour"] = 10.4926
G6 = {**L4, "count": 16, "pricePerHour": 4.6016}
LLAMA_1B = {"shape": {**LLAMA_8B["shape"], "layers": 16, "hidden": 2048, "ffn": 8192}}
TARGETS = {"targetFirstTokenSeconds": 1, "targetTokenSeconds": 0.08}
TEMPLATE = {"spec": {"containers": [{"name": "server", "image": "vllm/vllm-openai"}]}}


def server(traffic, model=LLAMA_8B, most=32, serving=TARGETS, **more):
    scaled = {"autoscale": {"maxReplicas": most}} if most else {}
    return {"model": model, "serving": {"traffic": traffic, **serving}, **scaled, **more}


def hourly(candidate):
    return candidate.replicas * candidate.dollars_per_hour


def placed(cluster, **spec):
    return plan([bento(**spec)], cluster).placements[0].spec


def test_128_users_of_a_128k_context_get_one_h100():
    cluster, long = state(P5), {"maxContext": 131072}
    by_traffic = decision(cluster, **server({"concurrentRequests": 128}, most=0, serving=long))
    full_length = decision(cluster, model=LLAMA_8B, serving={**long, "concurrency": 128})
    assert by_traffic.shape.gpus == 1
    assert isinstance(full_length, Refusal) or full_length.shape.gpus >= 16


@pytest.mark.parametrize(
    ("serving", "users", "tokens"),
    [
        ({"maxContext": 131072}, 1, 131072),
        ({"maxContext": 131072, "concurrency": 16}, 1, 16 * 131072),
        ({"maxContext": 8192, "inputTokens": 7000, "outputTokens": 1000}, 200, 200 * 8000),
    ],
)
def test_the_cache_holds_the_users_and_the_stated_floor(serving, users, tokens):
    found = decision(state(P5), **server({"concurrentRequests": users}, most=0, serving=serving))
    # One token of Llama 8B takes 128 KiB, so an H100 has room for about 440,000.
    assert tokens <= found.solution.prediction.kv_cache_tokens < 2.1 * max(tokens, 440_000)


@pytest.mark.parametrize("model", [LLAMA_8B, LLAMA_70B], ids=["8B", "70B"])
@pytest.mark.parametrize(
    "traffic", [{"requestsPerSecond": 0.5}, {"requestsPerSecond": 12}, {"concurrentRequests": 200}]
)
def test_no_pinned_card_and_size_is_cheaper_than_the_choice(model, traffic):
    cluster, prices = state(P5, G6E, G6), []
    for card, gpus in (("H100", (1, 2, 4, 8)), ("L40S", (1, 2, 4)), ("L4", (1, 2, 4))):
        for count in gpus:
            pins = {"resources": {"gpu": count, "gpuModels": [card]}}
            found = decision(cluster, **server(traffic, model, **pins))
            works = not isinstance(found, Refusal) and not found.solution.warnings
            prices += [hourly(found)] if works and found.room >= found.replicas else []
    assert hourly(decision(cluster, **server(traffic, model))) <= min(prices) + 1e-9


def test_light_traffic_takes_a_small_card_and_a_tight_target_a_fast_one():
    cluster, light = state(P5, G6E, G6), {"requestsPerSecond": 0.2}
    assert decision(cluster, **server(light, serving={})).nodes == ("l4-0",)
    tight = server(light, serving={"targetTokenSeconds": 0.009})
    assert decision(cluster, **tight).nodes == ("h100-0",)


@pytest.mark.parametrize(("h100", "l40s", "node"), [(1, 100, "h100-0"), (1000, 1, "l40s-0")])
def test_the_price_decides_the_card(h100, l40s, node):
    cluster = state({**P5, "pricePerHour": h100}, {**G6E, "pricePerHour": l40s})
    best, *_, last = rank(bento(**server({"requestsPerSecond": 5})).spec, cluster.snapshot)
    assert best.nodes == (node,)
    assert last.lost_on in ("dollars", "fallback_split", "too_few_free")


def test_without_prices_the_least_gpu_memory_wins():
    cluster = state({**H100, "count": 4}, {**L4, "count": 16})
    best, *others = rank(bento(**server({"requestsPerSecond": 10})).spec, cluster.snapshot)

    def memory(each):
        return each.replicas * each.shape.gpus * each.pool.device.card.memory_gb

    assert all(memory(best) <= memory(each) for each in others if not each.avoidable_fallback)
    assert "traffic_memory" in {each.lost_on for each in others}


@pytest.mark.parametrize("rate", [1, 30, 100])
def test_the_replicas_are_the_fewest_that_carry_the_traffic(rate):
    prediction = placed(state(P5), **server({"requestsPerSecond": rate})).prediction
    assert prediction.replicas == math.ceil(rate / prediction.max_requests_per_second)
    assert prediction.first_token_seconds <= 1
    assert prediction.token_seconds <= 0.08
    share = 256 * rate / prediction.replicas
    assert prediction.output_tokens_per_second == pytest.approx(share, rel=0.01)


def test_without_autoscale_the_stated_replicas_share_the_traffic():
    sizes = {
        replicas: decision(
            state(P5), **server({"requestsPerSecond": 45}, most=0, replicas=replicas)
        )
        for replicas in (1, 4)
    }
    assert [each.replicas for each in sizes.values()] == [1, 4]
    assert sizes[1].shape.gpus > sizes[4].shape.gpus == 1


def test_a_card_with_room_for_every_replica_beats_a_cheaper_one_without():
    cluster = state({**P5, "count": 1}, {**G6E, "count": 1, "pricePerHour": 0.01})
    spec = bento(**server({"requestsPerSecond": 12}, resources={"gpu": 1})).spec
    assert decide(spec, cluster.snapshot).nodes == ("l40s-0",)
    occupy(cluster, "other", "l40s-0", gpu=3)
    best, second = rank(spec, cluster.snapshot)
    assert (best.nodes, second.lost_on) == (("h100-0",), "too_few_free")
    own_old_replicas = Context(old_gpus={"nvidia-l40s": 3})
    assert decide(spec, cluster.snapshot, own_old_replicas).nodes == ("l40s-0",)


def test_later_replicas_keep_the_size_of_the_first():
    spec = bento(**server({"requestsPerSecond": 1})).spec
    peers = Context(like=frozenset(["nvidia-h100-80gb"]), peer_gpus=frozenset([2]))
    assert decide(spec, state(P5).snapshot, peers).shape.gpus == 2


@pytest.mark.parametrize(("nodes", "suggested"), [(1, False), (64, True)])
def test_more_replicas_are_suggested_only_if_the_nodes_hold_them(nodes, suggested):
    spec = server({"requestsPerSecond": 1000}, most=2, resources={"gpu": 1})
    refusal = decision(state({**P5, "count": nodes}), **spec)
    assert ("maxReplicas" in refusal.message) is suggested
    assert "serving.traffic.requestsPerSecond" in refusal.message


@pytest.mark.parametrize("targets", [{}, {"targetTokenSeconds": 0.02}])
def test_a_rate_that_leaves_the_targets_aside_says_so(targets):
    spec = server({"requestsPerSecond": 1000}, most=2, resources={"gpu": 1}, serving=targets)
    message = decision(state(P5), **spec).message
    assert ("with 2 replicas if the targets are ignored" in message) is bool(targets)


def test_an_impossible_target_is_refused_with_the_best_that_can_be_had():
    cluster, traffic = state(P5, G6), {"requestsPerSecond": 2}
    refusal = decision(cluster, **server(traffic, most=2, serving={"targetTokenSeconds": 0.0005}))
    assert refusal.reason is Reason.NO_MATCH
    best = re.search(
        r"The best that can be had is .* and ([\d.]+) s per output token with 2 replicas, "
        r"on \d+ x nvidia-h100-80gb\.",
        refusal.message,
    )
    for factor, works in ((1, True), (0.98, False)):
        target = {"targetTokenSeconds": factor * float(best[1])}
        found = decision(cluster, **server(traffic, most=2, serving=target))
        assert isinstance(found, Refusal) != works


@pytest.mark.parametrize("key", ["requestsPerSecond", "concurrentRequests"])
def test_too_much_traffic_is_refused_with_counts_that_work(key):
    cluster, one = state({**P5, "count": 16}), {"resources": {"maxGpu": 1}}
    message = decision(cluster, **server({key: 900}, most=2, **one)).message
    most, load = re.search(
        rf"maxReplicas: (\d+) or serving.traffic.{key}: ([\d.]+)", message
    ).groups()
    less = float(load) if key == "requestsPerSecond" else int(load)
    assert decision(cluster, **server({key: less}, most=2, **one)).replicas == 2
    assert decision(cluster, **server({key: 900}, most=int(most), **one)).replicas == int(most)


def test_users_beyond_the_cache_of_a_pinned_layout_queue_with_a_warning():
    spec = server({"concurrentRequests": 1000}, most=0, serving={})
    assert isinstance(decision(state(P5), **spec, resources={"gpu": 1}), Refusal)
    pinned = decision(state(P5), **spec, parallelism={"tensor": 1, "pipeline": 1})
    assert "so the rest wait" in pinned.solution.warnings[0]
    assert pinned.solution.prediction.first_token_seconds > 5


@pytest.mark.parametrize(
    ("engine", "flag"), [("vllm", "--max-num-seqs"), ("sglang", "--max-running-requests")]
)
def test_the_engine_is_told_to_run_what_the_prediction_assumed(engine, flag):
    spec = server({"concurrentRequests": 128}, most=0, serving={"engine": engine})
    result = plan([bento(**spec, template=TEMPLATE)], state(P5))
    prediction = result.placements[0].spec.prediction
    workload = list(result.render(LaunchOptions()))[-1]
    words = " ".join(workload["spec"]["template"]["spec"]["containers"][0]["args"])
    assert re.search(rf"{flag}[ =]{prediction.max_running_requests}\b", words)
    assert 128 <= prediction.max_running_requests <= prediction.kv_cache_tokens / 1280


def test_with_prices_the_cheapest_part_of_a_gpu_wins():
    cut = {**MIXED, "gpus": 8, "pricePerHour": 27.4471}
    targets = {"targetFirstTokenSeconds": 1, "targetTokenSeconds": 0.05}
    spec = server({"requestsPerSecond": 60}, LLAMA_1B, 32, targets)
    ranked = rank(bento(**spec, resources={"gpuSharing": ["mig"]}).spec, state(cut).snapshot)
    assert [each.pool.name[:7] for each in ranked] == ["3g.40gb", "1g.10gb"]
    assert hourly(ranked[0]) < hourly(ranked[1])


def test_a_card_whose_replicas_the_team_may_all_hold_comes_first():
    cluster, spec = state(P5, G6E), server({"requestsPerSecond": 5})
    assert placed(state(P5, G6E), **spec).prediction.replicas > 1
    cluster.teams.set_team("default", team("default", limit={"any": 1}))
    result = plan([bento(**spec)], cluster)
    assert [each.spec.gpu_type for each in result.placements] == ["nvidia-h100-80gb"]
    assert not result.unplaced


@pytest.mark.parametrize("key", ["requestsPerSecond", "concurrentRequests"])
def test_the_replicas_of_a_workload_share_the_traffic(key):
    workload = {"most": 0, "workloadRef": {"kind": "Deployment", "name": "app"}}
    shared = placed(state(P5), **server({key: 60}, replicas=4, **workload))
    assert shared.prediction == placed(state(P5), **server({key: 15}, **workload)).prediction


@pytest.mark.parametrize(("context", "warns"), [(None, True), (32768, False)])
def test_requests_that_the_engine_would_refuse_are_warned_of(context, warns):
    serving = {"inputTokens": 30000, "maxContext": context}
    found = placed(state(P5), **server({"requestsPerSecond": 1}, serving=serving))
    assert any("has 30256 tokens" in each for each in found.warnings) == warns


def test_an_embedder_s_runners_up_are_compared_by_the_time_to_its_answer():
    wanted = bento(**server({"requestsPerSecond": 1}, serving={"task": "embed"}))
    ranked = rank(wanted.spec, state(P5, G6).snapshot)
    others = explain(Ranking(wanted, wanted.spec, ranked)).runners_up
    faster = next(each for each in others if each.gpu_type == "nvidia-h100-80gb")
    assert re.search(r"for 0\.[0-4]\d x the time", faster.why)


def test_runners_up_that_cost_as_much_or_more_than_nothing_are_explained():
    wanted = bento(**server({"requestsPerSecond": 30}))
    ranked = rank(wanted.spec, state({**P5, "pricePerHour": 0}, G6E).snapshot)
    others = explain(Ranking(wanted, wanted.spec, ranked)).runners_up
    assert "smaller replicas" in next(e.why for e in others if e.decided_by == "memoryAndLatency")
    dear = [each for each in ranked if each.dollars_per_hour][:1]
    (other,) = explain(Ranking(wanted, wanted.spec, [ranked[0], *dear])).runners_up
    assert other.why == "has a price, and the choice costs nothing"
