import json

import msgspec
import pytest
from msgspec.structs import replace

from stowage.api import keys
from stowage.api.base import to_data
from stowage.api.model_cache import DownloadExit, Progress
from stowage.api.owned import OwnedObject
from stowage.api.status import Attempt, BentoStatus, ResolvedModel
from stowage.api.storage import StorageClass, VolumeClaim
from stowage.api.times import format_time
from stowage.lifecycle.apply import run_actions
from stowage.lifecycle.downloads import DownloadRules, SetOwners
from stowage.lifecycle.executor import Environment, Reads
from stowage.lifecycle.memory_executor import MemoryExecutor
from stowage.lifecycle.observe import observe
from stowage.lifecycle.phase import Phase, ReplicaStatus
from stowage.lifecycle.plan import AS_INSTALLED, plan
from stowage.lifecycle.state import BentoState
from stowage.lifecycle.status import summarise
from stowage.lifecycle.timeouts import Timeouts
from stowage.placement.cluster.pods import decode_pod
from stowage.placement.scheduler.model_config import hub_reference
from stowage.placement.scheduler.policy import PriorityPolicy
from stowage.placement.search.refusal import Reason, Refusal
from tests.builders import L4, bento, change_node, occupy, state
from tests.lifecycle.worlds import START, TINY, server, template

COMMIT = "a" * 40
HOSTNAME = "kubernetes.io/hostname"
CLAIM, HOST = {"claimName": "models"}, {"hostPath": "/mnt/models"}


def cached(cache=CLAIM, model_id="org/tiny", revision=COMMIT, **more):
    model = {**TINY, "id": model_id, "revision": revision, "cache": cache}
    return server(**more) | {"model": model}


class Cluster(MemoryExecutor):
    """Runs the lifecycle on three nodes, and keeps the Jobs that it asks for."""

    def __init__(self, mode="ReadWriteMany"):
        self.cluster, self.policy = state({**L4, "count": 3}), PriorityPolicy()
        super().__init__(self.cluster, self.policy)
        self.rules = DownloadRules(self.cluster, self.policy, "stowage")
        self.started, self.progress, self.now = [], {}, START
        storage = self.cluster.storage
        storage.known = True
        storage.classes["disk"] = StorageClass(volume_binding_mode="WaitForFirstConsumer")
        claim = {"spec": {"accessModes": [mode], "storageClassName": "disk"}}
        storage.claims["default/models"] = msgspec.convert(claim, VolumeClaim)

    def fetch_model(self, state, request, decision):
        actions, refusal = self.rules.before_placing(state, request, decision, self.progress)
        self._run(actions)
        return refusal

    def _run(self, actions):
        for action in actions:
            if isinstance(action, SetOwners):
                job = action.download.job
                job = replace(job, metadata=replace(job.metadata, owner_references=action.owners))
                self.cluster.downloads.set(job.key, job if action.owners else None)
                continue
            self.started.append(action.job)
            stamp = {"uid": f"job-{len(self.started)}", "creationTimestamp": format_time(self.now)}
            job = msgspec.convert({"metadata": action.job["metadata"] | stamp}, OwnedObject)
            self.cluster.downloads.set(job.key, job)

    def reconcile(self, spec, name="model", *, after=0, attempts=(), found=None):
        """Returns the status. Every placed replica counts as up."""
        self.now += after
        made = bento(name, **spec)
        status = BentoStatus(last_attempts=attempts)
        made = replace(made, metadata=replace(made.metadata, uid=name), status=status)
        known = {"revision": made.spec.revision(), "arrival": 0, "model": found, "problem": None}
        read = BentoState.of(made, self.cluster, now=self.now, **known)
        env = Environment(self.cluster, self.policy, Timeouts(1, 1), AS_INSTALLED, Reads(), self)
        read.replicas = observe(read, self.cluster.placements_of(made.key), env)
        for replica in read.replicas:
            replica.status = ReplicaStatus(Phase.RESERVED)
        run_actions(read, env)
        self._run(list(self.rules.releases(read)))
        return summarise(read, self.cluster)

    def placed(self, *args, **options):
        return self.reconcile(*args, **options).condition("Placed")

    @property
    def jobs(self):
        return self.cluster.downloads.of("default")

    def owners(self):
        return [[owner.name for owner in each.job.metadata.owner_references] for each in self.jobs]

    def nodes(self, name="model"):
        placements = self.cluster.placements_of(f"default/{name}")
        return sorted(pod.node for each in placements for pod in each.spec.pods)

    def end(self, code=0, message="", only=None):
        for download in self.jobs:
            if download.job.job_outcome or only not in (None, download.node):
                continue
            type, now = "Failed" if code else "Complete", format_time(self.now)
            status = {"conditions": [{"type": type, "status": "True", "lastTransitionTime": now}]}
            job = msgspec.convert(to_data(download.job) | {"status": status}, OwnedObject)
            self.cluster.downloads.set(job.key, job)
            ended = {"terminated": {"exitCode": code, "message": message}}
            self.set_pod(download, "Failed" if code else "Succeeded", ended)

    def set_pod(self, download, phase, container_state):
        own = download.job.metadata
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": own.name, "uid": own.uid}
        metadata = {"name": own.uid, "namespace": "default", "uid": own.uid, "labels": own.labels}
        data = {
            "metadata": metadata | {"ownerReferences": [owner]},
            "spec": {"nodeName": download.node, "containers": [{"name": "download"}]},
            "status": {
                "phase": phase,
                "containerStatuses": [{"name": "download", "state": container_state}],
            },
        }
        info = decode_pod(json.dumps(data).encode()).info
        self.cluster.pods.set(info.key, info)


def test_replicas_hold_nothing_until_the_one_download_is_complete():
    world, spec = Cluster(), cached(replicas=2)
    assert world.placed(spec).reason == "DownloadingModel"
    world.set_pod(world.jobs[0], "Running", {})
    world.progress["job-1"] = Progress(done_bytes=2**30, total_bytes=2**32)
    waiting = world.reconcile(spec, after=3600).condition("ModelCached")
    assert (waiting.status, waiting.reason) == ("False", "DownloadingModel")
    assert waiting.message.endswith("org/tiny at aaaaaaaaaaaa to the claim models: 25% of 4 GiB.")
    assert world.nodes() == []
    world.end()
    assert world.reconcile(spec).condition("ModelCached").status == "True"
    assert (len(world.nodes()), len(world.started)) == (2, 1)


def test_the_job_fetches_the_commit_that_was_looked_up():
    world, spec = Cluster(), server() | {"model": {"id": "org/tiny", "cache": CLAIM}}
    world.reconcile(spec, found=ResolvedModel(id="org/tiny", commit=COMMIT, config={}))
    (container,) = world.started[0]["spec"]["template"]["spec"]["containers"]
    assert f"--revision={COMMIT}" in container["args"]


def test_a_plan_does_not_wait():
    assert len(plan([bento(**cached(replicas=2))], state(L4)).placements) == 2


@pytest.mark.parametrize(
    ("cache", "gpus", "reason", "jobs"),
    [
        (CLAIM, 4, "DownloadingModel", 1),
        (HOST, 4, "InsufficientCapacity", 0),
        (CLAIM, 64, "NoMatchingNodes", 0),
        ({"claimName": "absent"}, 4, "VolumeNotReady", 0),
    ],
)
def test_on_a_full_cluster_only_a_claim_that_will_be_used_is_filled(cache, gpus, reason, jobs):
    world = Cluster()
    for index in range(3):
        occupy(world.cluster, f"other-{index}", f"l4-{index}", gpu=4)
    assert (world.placed(cached(cache, gpus=gpus)).reason, len(world.jobs)) == (reason, jobs)


def test_bentos_share_a_job_until_the_last_has_no_use_for_it():
    world = Cluster()
    world.reconcile(cached(), "a")
    world.reconcile(cached(gpus=2), "b")
    assert (world.owners(), len(world.started)) == ([["a", "b"]], 1)
    world.reconcile(cached(suspend=True), "a")
    assert world.owners() == [["b"]]
    world.reconcile(server(), "b")
    assert world.jobs == []


def test_the_old_revision_serves_until_the_new_model_is_there():
    world, new = Cluster(), cached(revision="b" * 40, surge="Never")
    world.reconcile(cached())
    world.end()
    world.reconcile(cached())
    old = dict(world.cluster.placements)
    assert world.reconcile(new).condition("Progressing").reason == "RollingOut"
    assert (world.cluster.placements, len(world.jobs)) == (old, 2)
    world.end()
    world.reconcile(new)
    world.reconcile(new)
    assert not old.keys() & world.cluster.placements.keys()
    assert (len(world.nodes()), len(world.jobs)) == (1, 1)


def test_a_failure_is_told_and_tried_again_ever_later():
    world, spec = Cluster(), cached()
    world.reconcile(spec)
    for tries, wait in enumerate([20, 40, 80, 160, 300, 300], start=1):
        world.end(DownloadExit.GATED, "org/tiny is gated.")
        placed = world.placed(spec, after=wait - 1)
        assert (placed.reason, len(world.started)) == ("DownloadFailed", tries)
        assert placed.message.startswith("org/tiny is gated. The Job tiny-download-")
        assert world.placed(spec, after=1).reason == "DownloadingModel"


def test_a_killed_download_is_told_as_that():
    world = Cluster()
    world.reconcile(cached())
    world.end(137)
    assert "interrupted: download exited with 137" in world.placed(cached()).message


@pytest.mark.parametrize(("failed", "seconds"), [(True, 10), (False, 60)])
def test_another_token_gets_its_turn_if_the_job_fails_or_cannot_start(failed, seconds):
    world = Cluster()
    other = cached(template=template(env=[{"name": "HF_TOKEN", "value": "right"}]))
    world.reconcile(cached(), "a")
    world.set_pod(world.jobs[0], "Pending", {"waiting": {"reason": "CreateContainerConfigError"}})
    assert "waits: CreateContainerConfigError" in world.placed(cached(), "a").message
    if failed:
        world.end(DownloadExit.BAD_TOKEN, "Wrong.")
    world.reconcile(other, "b", after=seconds - 1)
    assert len(world.started) == 1
    world.reconcile(other, "b", after=1)
    assert ("right" in json.dumps(world.started[1]), world.owners()) == (True, [["a", "b"]])


@pytest.mark.parametrize(("quick_ends", "checks"), [(1, 0), (9, 1)])
def test_a_crash_loop_has_the_copy_checked_once(quick_ends, checks):
    world, spec = Cluster(), cached()
    world.reconcile(spec)
    world.end()
    known = {"replica": 0, "revision": bento(**spec).spec.revision(), "placement": "gone"}
    crash = Attempt(
        **known, outcome="Failed", ended_at=format_time(START + 5), quick_ends=quick_ends
    )
    for _ in range(2):
        world.reconcile(spec, after=3600, attempts=(crash,))
        world.end()
    assert (len(world.started), len(world.nodes())) == (1 + checks, 1)


def test_all_who_use_a_read_write_once_claim_meet_on_one_node():
    world = Cluster("ReadWriteOnce")
    first = cached(template={"spec": {**template()["spec"], "nodeSelector": {HOSTNAME: "l4-2"}}})
    second = cached(model_id="org/other", gpus=3)
    occupy(world.cluster, "other", "l4-0", gpu=1)
    for name, spec in (("a", first), ("b", second)):
        world.reconcile(spec, name)
        world.end()
        world.reconcile(spec, name)
    assert [each.node for each in world.jobs] == ["l4-2", "l4-2"]
    assert world.nodes("a") == world.nodes("b") == ["l4-2"]
    assert world.placed(cached(), "c").reason == "InsufficientCapacity"


def test_a_host_path_is_filled_on_the_nodes_of_all_replicas_at_once():
    world, spec = Cluster(), cached(HOST, replicas=4, gpus=2)
    world.reconcile(spec)
    assert sorted(each.node for each in world.jobs) == ["l4-0", "l4-1"]
    world.end(only="l4-1")
    assert world.placed(spec).reason == "DownloadingModel"
    assert world.nodes() == ["l4-1", "l4-1"]
    world.end()
    assert (world.placed(spec).status, len(world.started)) == ("True", 2)


@pytest.mark.parametrize(("revision", "reasons"), [(COMMIT, []), ("main", ["ModelUnavailable"])])
def test_a_plan_too_needs_a_commit_for_a_gang_on_host_paths(revision, reasons):
    gang = bento(**cached(HOST, revision=revision) | {"resources": {"gpu": 2, "gpusPerPod": 1}})
    unplaced = plan([gang], state({**L4, "count": 2})).unplaced
    assert [refusal.reason for _, refusal in unplaced] == reasons


def test_a_plan_that_could_not_look_up_the_commit_does_not_ask_for_one():
    model = {"id": "org/tiny", "weights": "1Gi", "cache": HOST}
    gang = bento(**server() | {"model": model, "resources": {"gpu": 2, "gpusPerPod": 1}})
    failed = {hub_reference(gang.spec): Refusal(Reason.MODEL_UNAVAILABLE, "No answer.")}
    assert plan([gang], state({**L4, "count": 2}), configs=failed).unplaced == []


def test_a_gang_waits_for_all_its_nodes_and_needs_a_commit():
    world, spec = Cluster(), cached(HOST, gpus=8)
    assert world.placed(cached(HOST, gpus=8, revision="main")).reason == "ModelUnavailable"
    assert world.placed(spec).message.startswith("2 Jobs, one on each node, download")
    world.end(only="l4-0")
    assert world.placed(spec).reason == "DownloadingModel"
    world.end()
    assert world.placed(spec).status == "True"


def test_a_node_that_holds_the_model_wins_over_a_fuller_one():
    world, spec = Cluster(), cached(HOST)
    world.reconcile(spec)
    world.end()
    occupy(world.cluster, "other", "l4-2", gpu=3)
    world.reconcile(server(), "plain")
    occupy(world.cluster, "another", "l4-1", gpu=3)
    world.reconcile(spec)
    assert (world.nodes("plain"), world.nodes(), len(world.started)) == (["l4-2"], ["l4-0"], 1)


@pytest.mark.parametrize(
    ("code", "nodes"), [(DownloadExit.DISK_FULL, ["l4-0", "l4-1"]), (DownloadExit.GATED, ["l4-0"])]
)
def test_another_node_is_tried_only_if_the_node_is_at_fault(code, nodes):
    world = Cluster()
    world.reconcile(cached(HOST))
    world.end(code, "Failed.")
    world.reconcile(cached(HOST))
    assert sorted(each.node for each in world.jobs) == nodes


def test_a_node_that_is_made_anew_downloads_again():
    world = Cluster()
    world.reconcile(cached(HOST))
    world.end()
    change_node(world.cluster, "l4-0", metadata={"uid": "new"})
    assert world.placed(cached(HOST)).reason == "DownloadingModel"
    assert world.started[1]["metadata"]["annotations"][keys.DOWNLOAD_NODE] == "l4-0"
