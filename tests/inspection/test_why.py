import msgspec
import pytest
from msgspec.structs import replace

from stowage.api.policy import PriorityClass
from stowage.api.status import BentoStatus, Condition
from stowage.inspection.why import answer_for
from stowage.lifecycle.plan import plan
from stowage.lifecycle.simulator import LiveCluster
from tests.builders import A100, H100, L4, LLAMA_70B, bento, change_node, occupy, state
from tests.team_builders import team


def waiting(name="model", created="2026-01-02T00:00:00Z", **spec):
    made = bento(name, **spec)
    placed = Condition(type="Placed", status="False", reason="InsufficientCapacity")
    metadata = replace(made.metadata, creation_timestamp=created)
    return replace(made, metadata=metadata, status=BentoStatus(conditions=(placed,)))


def ask(cluster, *others, **spec):
    subject = waiting(**spec)
    return answer_for(subject, cluster, LiveCluster([subject, *others]))


def summaries(answer):
    return [remedy.summary for remedy in answer.remedies]


def template(**spec):
    return {"spec": {"containers": [{"name": "main", "image": "model"}], **spec}}


@pytest.mark.parametrize(
    ("spec", "summary"),
    [
        ({"resources": {"gpu": 6}}, "Change resources.gpu from 6 to 4"),
        ({"resources": {"cpu": 100}}, "Change resources.cpu from 100 to 48"),
        ({"resources": {"memory": "1Ti"}}, "Change resources.memory from 1Ti to 192Gi"),
        ({"replicas": 9, "resources": {"gpu": 1}}, "Change replicas from 9 to 4"),
        (
            {"resources": {"gpu": 1, "gpuType": "nvidia-h100-80gb"}},
            "Change resources.gpuType from nvidia-h100-80gb to nvidia-l4",
        ),
        (
            {"template": template(nodeSelector={"team": "a", "kubernetes.io/os": "linux"})},
            "Remove team=a from template.spec.nodeSelector",
        ),
        (
            {"resources": {"cpu": 100, "memory": "1Ti"}},
            "Change resources.cpu from 100 to 48, and change resources.memory from 1Ti to 192Gi",
        ),
    ],
)
def test_the_smallest_edit_comes_first(spec, summary):
    assert summaries(ask(state(L4), **spec))[0] == summary


@pytest.mark.parametrize(
    ("nodes", "summary"),
    [
        ({**H100, "gpus": 2}, "Set model.quantization to fp8"),
        ({**A100, "gpus": 4}, "Set model.quantization to fp8"),
        ({**A100, "gpus": 3}, "Set model.quantization to awq (with an AWQ checkpoint)"),
    ],
)
def test_a_model_that_is_too_large_is_offered_weights_that_the_card_can_run(nodes, summary):
    assert summary in summaries(ask(state(nodes), model=LLAMA_70B, serving={}))


def test_a_toleration_is_added_to_those_that_it_has():
    taint, old = {"key": "team", "value": "a", "effect": "NoSchedule"}, {"key": "other"}
    answer = ask(state({**L4, "taints": [taint]}), template=template(tolerations=[old]))
    assert answer.remedies[0].patch["spec"]["template"]["spec"]["tolerations"] == [old, taint]


@pytest.mark.parametrize(
    ("limit", "words", "patch"),
    [
        ({"any": 1}, "3 GPUs", '{"any":3}'),
        ({"any": 6, "nvidia-l4": 2}, "3 x nvidia-l4", '{"nvidia-l4":3}'),
        ({"any": 2, "nvidia-l4": 0}, "3 GPUs and 3 x nvidia-l4", '{"any":3,"nvidia-l4":3}'),
    ],
)
def test_a_teams_limit_is_raised_as_little_as_will_do(limit, words, patch):
    cluster, stored = state({**L4, "count": 2}), team("a", ["default"], limit=limit)
    cluster.teams.set_team("a", stored)
    remedy = ask(cluster, resources={"gpu": 3}).remedies[-1]
    assert remedy.summary == f"Raise the limit of team a to {words}"
    body = f'{{"spec":{{"limit":{patch}}}}}'
    assert remedy.commands == (f"patch teams.stowage.dev a --type=merge -p '{body}'",)
    assert cluster.teams.objects == {"a": stored}


def test_a_rise_of_the_limit_that_a_bento_ahead_would_use_up_is_not_the_only_one_tried():
    cluster = state({**L4, "count": 2})
    cluster.teams.set_team("a", team("a", ["default"], limit={"any": 1}))
    ahead = waiting("ahead", "2026-01-01T00:00:00Z", resources={"gpu": 8})
    answer = ask(cluster, ahead, resources={"gpu": 3})
    assert "Raise the limit of team a to 3 GPUs" in summaries(answer)


def test_only_as_many_nodes_are_uncordoned_as_it_needs():
    cluster = state({**L4, "count": 2})
    names = [host.node.metadata.name for host in cluster.snapshot]
    for name in names:
        change_node(cluster, name, spec={"unschedulable": True})
    assert summaries(ask(cluster, resources={"gpu": 4})) == [f"Uncordon {names[0]}"]
    assert all(host.node.spec.unschedulable for host in cluster.snapshot)


def test_it_names_who_holds_the_gpus_and_the_fewest_who_must_go():
    cluster = state(H100)
    occupy(cluster, "notebook", next(iter(cluster.snapshot)).node.metadata.name, gpu=1)
    plan([bento("big", resources={"gpu": 5}), bento("small", resources={"gpu": 2})], cluster)
    high = {"metadata": {"name": "high"}, "value": 10}
    cluster.priority_classes["high"] = msgspec.convert(high, PriorityClass)
    answer = ask(cluster, resources={"gpu": 4})
    held = [(each.bento, each.gpus) for each in answer.holders]
    assert held == [("default/big", 5), ("default/small", 2), ("", 1)]
    assert summaries(answer) == [
        "Set priorityClassName to high, which evicts default/big",
        "Wait for default/big to end, or suspend it",
    ]
    assert len(cluster.placements) == 2


def test_a_holder_is_shown_with_the_priority_that_it_has_now():
    cluster = state(H100)
    plan([bento("big", resources={"gpu": 8})], cluster)
    high = {"metadata": {"name": "high"}, "value": 10}
    cluster.priority_classes["high"] = msgspec.convert(high, PriorityClass)
    raised = bento("big", resources={"gpu": 8}, priorityClassName="high")
    (holder,) = ask(cluster, raised, resources={"gpu": 4}).holders
    assert (holder.bento, holder.priority) == ("default/big", 10)


def test_room_that_is_held_for_an_older_bento_is_not_offered():
    cluster = state(H100)
    plan([bento("running", resources={"gpu": 4})], cluster)
    older = waiting("older", "2026-01-01T00:00:00Z", resources={"gpu": 8})
    answer = ask(cluster, older, resources={"gpu": 6})
    assert answer.queue == ["default/older", "default/model"]
    (remedy,) = answer.remedies
    assert remedy.summary == "Wait for default/running, default/older to end, or suspend them"
