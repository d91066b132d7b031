import threading
import time
from contextlib import closing

import pytest
import yaml

from stowage.api.base import Metadata, PartialObject
from stowage.cache.cache import Cache
from stowage.cache.initial_list import InitialList
from stowage.kube import client
from stowage.kube.kinds import INVENTORIES, NODES, PLACEMENTS, PODS
from stowage.kube.watch import (
    CACHED_IN_PAGES,
    CACHED_WHOLE,
    Change,
    Listing,
    Source,
    decoder,
    follow,
    listing_of,
)
from stowage.placement.cluster.state import ClusterState
from stowage.sandbox import chart
from tests.builders import L4, container, pod
from tests.cluster.harness import eventually
from tests.faults.proxy import Proxy


@pytest.fixture
def proxy(cluster, controller, tmp_path):
    """Its `option` makes a controller go through it."""
    api = cluster.client.configuration
    with closing(Proxy(api.host, api.ssl_ca_cert)) as proxy:
        config = yaml.safe_load(cluster.account_kubeconfig(chart.CONTROLLER_ACCOUNT).read_text())
        config["clusters"][0]["cluster"] = {"server": proxy.url}
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        proxy.option = f"--kubeconfig={tmp_path / 'kubeconfig'}"
        yield proxy
        controller.stop(grace_seconds=0)
        proxy.admits_watches.set()


@pytest.mark.parametrize(
    ("version", "used"), [(1, {NODES, PODS, INVENTORIES}), (2**62, {INVENTORIES})]
)
def test_early_nodes_and_pods_are_dropped_if_a_placement_is_newer(cluster, version, used):
    early = InitialList(cluster.client)
    newest = PartialObject(metadata=Metadata(resource_version=str(version)))
    early.note(Listing(PLACEMENTS, {"a/b": newest}, 0, str(version)))
    sources = Cache(ClusterState()).sources
    assert {each.kind for each in sources if early.first_list(each)} == used


def test_an_early_list_that_is_refused_is_left_to_the_watch(cluster):
    early = InitialList(client.Client(cluster.account_kubeconfig(chart.AGENT_ACCOUNT)))
    assert early.first_list(Source(PODS, decoder(dict))) is None


@pytest.mark.parametrize("freshness", [{}, CACHED_WHOLE, CACHED_IN_PAGES])
def test_a_list_and_its_watch_give_every_selected_object(
    cluster, namespace, monkeypatch, freshness
):
    monkeypatch.setattr(client, "_PAGE_SIZE", 2)

    def create(name, colour):
        cluster.client.create(PODS.path(namespace), pod(name, "", labels={"colour": colour}))

    for index in range(10):
        create(f"p{index}", "red" if index % 2 else "blue")
    source = Source(PODS, decoder(dict), "colour=red", namespace=namespace)
    pages = cluster.client.pages_in_advance(PODS.path(namespace), {**source.query, **freshness})
    first = listing_of(source, pages, time.monotonic())
    updates = follow(cluster.client, source, threading.Event(), first=first)
    seen = set(next(updates).values)
    create("last", "red")
    while f"{namespace}/last" not in seen:
        change = next(updates)
        assert isinstance(change, Change)
        seen.add(change.key)
    updates.close()
    assert seen == {f"{namespace}/{name}" for name in ("p1", "p3", "p5", "p7", "p9", "last")}


@pytest.mark.parametrize("since", ["before the node joined", "while a pod filled the node"])
def test_a_start_on_a_lagging_cache_moves_no_replica(
    cluster, controller, kubelet, bentos, proxy, since
):
    def version():
        return cluster.client.get(NODES.path())["metadata"]["resourceVersion"]

    versions = {"before the node joined": version()}
    cluster.add_nodes(L4)
    foreign = bentos.foreign_pod("foreign", "l4-0", gpu=4)
    versions["while a pod filled the node"] = version()
    cluster.client.delete(foreign, gracePeriodSeconds=0)
    bentos.create("chat", resources={"gpu": 2}, template={"spec": {"containers": [container()]}})
    bentos.condition("chat", "Ready")
    before = bentos.placements("chat")
    controller.stop()
    bentos.create("younger", resources={"gpu": 1})

    proxy.cache_version = versions[since]
    proxy.admits_watches.clear()
    controller.start(proxy.option)
    eventually(lambda: bentos.get("younger")["status"].get("conditions"))
    assert bentos.placements("chat") == before
    assert bentos.nodes("younger") == ["l4-0"]


def test_a_new_leader_forgets_a_placement_whose_deletion_it_has_not_seen(cluster, bentos):
    cluster.add_nodes(L4)
    for name in ("kept", "gone"):
        bentos.create(name, resources={"gpu": 1})
        bentos.placed(name)
    cache = Cache(ClusterState())
    cache.catch_up(cluster.client)
    assert len(cache.cluster.placements) == 2
    bentos.change("gone", suspend=True)
    eventually(lambda: not bentos.placements("gone"))
    cache.catch_up(cluster.client)
    assert [each.spec.bento for each in cache.cluster.placements.values()] == ["kept"]


def test_bentos_are_watched_though_discovery_missed_their_kind(cluster, controller, bentos, proxy):
    cluster.add_nodes(L4)
    proxy.unserved.add("/apis/stowage.dev/v1alpha1")
    controller.start(proxy.option)
    eventually(lambda: not proxy.unserved)
    bentos.create("chat", resources={"gpu": 1})
    assert bentos.placed("chat")
    process = cluster.plane.processes.find("controller")
    process.terminate()
    eventually(lambda: not controller.is_running())
    assert "Traceback" not in controller.log_path.read_text().rpartition("controller ready")[2]
