import json
import shlex

import pytest

from stowage.kube.kinds import NAMESPACES, TEAMS, Kind
from stowage.sandbox.control_plane import SERVICE_ACCOUNTS
from tests.builders import H100, L4
from tests.cli.commands import stowage
from tests.cluster.agreement import why
from tests.cluster.bentos import Bentos
from tests.cluster.harness import eventually
from tests.cluster.pods import live_pods, running, template
from tests.docs.pages import ROOT, blocks, commands
from tests.team_builders import team_manifest

pytestmark = pytest.mark.usefixtures("kubelet")


@pytest.fixture
def others(cluster, bentos):
    """The Bentos of a second namespace."""
    name = f"{bentos.namespace}-other"
    cluster.client.create(NAMESPACES.path(), {"metadata": {"name": name}})
    eventually(lambda: cluster.client.find(SERVICE_ACCOUNTS.path(name, "default")))
    return Bentos(cluster, name)


def add_team(cluster, name, *members, **spec):
    manifest = team_manifest(name, [each.namespace for each in members], **spec)
    cluster.client.create(TEAMS.path(), manifest)
    return status(cluster, name, observedGeneration=1)


def status(cluster, name, **expected):
    def reached():
        found = cluster.client.get(TEAMS.path(name=name)).get("status", {})
        assert {key: found.get(key) for key in expected} == expected
        return found

    return eventually(reached)


def condition(cluster, name, type, reason):
    def reached():
        (found,) = (each for each in status(cluster, name)["conditions"] if each["type"] == type)
        assert found["reason"] == reason
        return found["message"]

    return eventually(reached)


def names(placements):
    return {each["metadata"]["name"] for each in placements}


def test_the_limit_that_why_suggests_places_the_bento(cluster, bentos):
    cluster.add_nodes(L4)
    add_team(cluster, "small", bentos, guaranteed={"any": 1}, limit={"any": 1, "nvidia-l4": 4})
    bentos.create("model", resources={"gpu": 3})
    bentos.refused("model", "QuotaExceeded")
    remedy = why(bentos, "model")["remedies"][-1]
    assert remedy["summary"] == "Raise the limit of team small to 3 GPUs"
    cluster.kubectl(*shlex.split(*remedy["commands"])[2:])
    assert bentos.placed("model")


def test_a_team_borrows_idle_gpus_and_the_owner_takes_back_what_it_needs(cluster, bentos, others):
    cluster.add_nodes({**L4, "count": 2})
    add_team(cluster, "owner", bentos, guaranteed={"nvidia-l4": 4})
    add_team(cluster, "borrower", others, guaranteed={"any": 4})
    others.create("batch", replicas=4, resources={"gpu": 2}, template=template())
    before = names(others.placed("batch"))
    status(cluster, "borrower", usedGpus=8, borrowedGpus=4, used={"nvidia-l4": 8})

    bentos.create("first", resources={"gpu": 2}, template=template())
    running(bentos, "first")
    assert "waits to borrow" in others.refused("batch", "InsufficientCapacity")["message"]
    assert len(names(others.placements()) & before) == len(live_pods(others, "batch")) == 3
    messages = eventually(
        lambda: [
            each["message"] for each in others.events("batch") if each["reason"] == "Preempted"
        ]
    )
    assert "guaranteed to team owner" in messages[0]

    bentos.create("rest", replicas=2, resources={"gpu": 2})
    bentos.refused("rest", "InsufficientCapacity")
    status(cluster, "owner", usedGpus=4, borrowedGpus=0, waitingBentos=1)
    status(cluster, "borrower", usedGpus=4, borrowedGpus=0, waitingBentos=1)

    bentos.delete("rest")
    bentos.delete("first")
    assert len(others.placed("batch")) == 4


def test_the_manuals_example_does_what_it_says(cluster, controller):
    page = ROOT / "docs/sharing.md"
    apply, teams, scale = (shlex.split(line)[1:] for line in commands(page, "Share a cluster"))
    assert next(blocks(page, "yaml")).text == (ROOT / apply[-1]).read_text()
    cluster.add_nodes({**H100, "count": 2})
    cluster.kubectl(*apply[:-1], ROOT / apply[-1])
    status(cluster, "research", usedGpus=12, waitingBentos=1)
    status(cluster, "product", usedGpus=4)

    def plugin(*arguments):
        return stowage(*arguments, "--kubeconfig", cluster.kubeconfig).stdout

    def without_hours(table):
        return [(cells := line.split())[:7] + cells[8:] for line in table.splitlines()]

    assert without_hours(plugin(*teams[1:])) == without_hours(next(blocks(page, "text")).text)
    why = json.loads(plugin("why", "sweep", "-n", "research", "-o", "json"))
    assert [(each["name"], each["borrowedGpus"]) for each in why["teams"]] == [("research", 4)]
    cluster.kubectl(*scale)
    status(cluster, "product", usedGpus=8)
    status(cluster, "research", usedGpus=8, borrowedGpus=0)


def test_a_limit_stops_a_team_beside_idle_gpus_until_it_is_raised(cluster, bentos):
    cluster.add_nodes(L4)
    add_team(cluster, "small", bentos, limit={"any": 2})
    bentos.create("many", replicas=3, resources={"gpu": 1})
    assert (
        "team small holds 2 of its limit of 2" in bentos.refused("many", "QuotaExceeded")["message"]
    )
    cluster.client.patch(TEAMS.path(name="small"), {"spec": {"limit": {"any": 3}}})
    assert len(bentos.placed("many")) == 3


def test_gpus_that_become_idle_are_shared_by_weight(cluster, bentos, others):
    cluster.add_nodes({**L4, "gpus": 8})
    add_team(cluster, "heavy", bentos, weight=3)
    add_team(cluster, "light", others)
    blocker = bentos.foreign_pod("blocker", "l4-0", gpu=8)
    bentos.barrier()
    for each in (others, bentos):
        each.create("many", replicas=8, resources={"gpu": 1})
        each.refused("many", "InsufficientCapacity")
    cluster.client.delete(blocker)
    status(cluster, "heavy", usedGpus=6)
    status(cluster, "light", usedGpus=2)


def test_recent_use_and_totals_survive_a_restart(cluster, controller, bentos, others):
    cluster.add_nodes(L4)
    add_team(cluster, "greedy", bentos)
    add_team(cluster, "modest", others)
    blocker = bentos.foreign_pod("blocker", "l4-0", gpu=4)
    bentos.barrier()
    for each in (bentos, others):
        each.create("job", resources={"gpu": 4})
        each.refused("job", "InsufficientCapacity")
    controller.stop(grace_seconds=0)
    history = {"status": {"recentBorrowedGpus": 3, "gpuHours": 100}}
    cluster.client.patch(TEAMS.path(name="greedy", subresource="status"), history)
    cluster.client.delete(blocker, gracePeriodSeconds=0)
    controller.start()
    others.placed("job")
    others.delete("job")
    after = status(cluster, "greedy", usedGpus=4)
    assert after["recentBorrowedGpus"] == pytest.approx(3, abs=0.01)
    assert after["gpuHours"] == pytest.approx(100, abs=0.1)


def test_status_shows_namespaces_in_two_teams_or_none_and_too_large_a_guarantee(
    cluster, bentos, others
):
    cluster.add_nodes(L4)
    others.create("job", resources={"gpu": 1})
    others.placed("job")
    label = {"team": bentos.namespace}
    add_team(cluster, "selects", namespaceSelector={"matchLabels": label}, guaranteed={"any": 3})
    add_team(cluster, "names", bentos, guaranteed={"any": 2})
    eventually(lambda: "is in no Team" in others.condition("job")["message"])
    assert "but the cluster has 4" in condition(cluster, "names", "GuaranteeFits", "Oversubscribed")

    for each in (bentos, others):
        cluster.client.patch(NAMESPACES.path(name=each.namespace), {"metadata": {"labels": label}})
    status(cluster, "selects", namespaces=[others.namespace], usedGpus=1)
    for name in ("selects", "names"):
        message = condition(cluster, name, "NamespacesAssigned", "NamespaceInTwoTeams")
        assert message.endswith("counts for names.")
    eventually(lambda: "is in no Team" not in others.condition("job")["message"])
    assert json.loads(cluster.kubectl("get", "steam", "-o=json").stdout)["items"]


def test_teams_and_doctor_name_a_misspelt_namespace(cluster, bentos):
    typo = f"{bentos.namespace}x"
    cluster.client.create(TEAMS.path(), team_manifest("wrong", [typo]))
    add_team(cluster, "right", bentos)
    for command in ("teams", "doctor"):
        said = stowage(command, "--kubeconfig", cluster.kubeconfig).stdout
        assert f"Team wrong: There is no namespace {typo}; did you mean {bentos.namespace}?" in said
        assert "Team right:" not in said


def test_without_the_crd_all_works_as_before_and_teams_count_once_it_is_there(
    cluster, controller, bentos
):
    """As after an upgrade with `crds.install: false`."""
    crds = Kind("apiextensions.k8s.io/v1", "customresourcedefinitions")
    path = crds.path(name="teams.stowage.dev")
    definition = cluster.client.get(path)
    del definition["metadata"]["resourceVersion"]
    cluster.add_nodes(L4)
    controller.stop(grace_seconds=0)
    cluster.client.delete(path)
    try:
        eventually(lambda: not cluster.client.find(path))
        controller.start("--stall-timeout=6")
        bentos.create("job", resources={"gpu": 1})
        bentos.placed("job")
        assert "There are no Teams" in stowage("teams", "--kubeconfig", cluster.kubeconfig).stdout
    finally:
        cluster.client.create(crds.path(), definition)
        eventually(lambda: cluster.client.find(TEAMS.path()))
    add_team(cluster, "late", bentos)
    status(cluster, "late", usedGpus=1)
