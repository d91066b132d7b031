"""Makes a replica with `model.cache` wait, with no placement, until its model is there.

One Job fetches one copy, and its name follows from that copy. So Bentos that name the same model
and cache find the same Job. Each becomes one of its owners, and it is deleted only with the last.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import msgspec

from stowage.api import keys
from stowage.api.base import OwnerReference, to_data
from stowage.api.model_cache import Progress, is_commit
from stowage.api.names import child_name
from stowage.api.pod import PodSpec
from stowage.api.roles import role_of
from stowage.api.times import parse_time
from stowage.launch.download_job import download_job
from stowage.launch.layout import Manifest
from stowage.lifecycle.download_status import waiting_for
from stowage.lifecycle.state import BentoState
from stowage.placement.cluster.downloads import Download, cache_name
from stowage.placement.cluster.state import ClusterState
from stowage.placement.request.model_cache import ModelCopy, copy_of, with_cache_claim
from stowage.placement.scheduler.policy import QueuePolicy
from stowage.placement.scheduler.request import Admit, Decision, ReplicaRequest, ScaleUp, Wait
from stowage.placement.scheduler.schedule import schedule
from stowage.placement.search.cached_nodes import attached_node, is_done, pod_of
from stowage.placement.search.refusal import Reason, Refusal

_FIRST_RETRY_SECONDS = 10
_LONGEST_RETRY_SECONDS = 300
# How long a pod may take to start before a Bento whose Job would differ replaces it.
_START_SECONDS = 60
_MOST_REPLICAS_AHEAD = 15
_NO_COMMIT = (
    "The nodes of one replica must hold the same commit of {}, and none was looked up. Set"
    " model.revision to a commit, or use a claim as model.cache."
)


@dataclass(frozen=True)
class StartDownload:
    job: Manifest
    replaces: Download | None = None


@dataclass(frozen=True)
class SetOwners:
    """With no owners, the Job is deleted. The files stay."""

    download: Download
    owners: tuple[OwnerReference, ...]


DownloadAction = StartDownload | SetOwners


def commit_refusal(request: ReplicaRequest, decision: Decision) -> Refusal | None:
    """Each node fills its own host path, and a branch could move between their downloads."""
    if not (isinstance(decision, Admit) and decision.placement.spec.pods[1:]):
        return None
    copy = copy_of(request.spec)
    if not (copy and copy.cache.host_path) or is_commit(copy.revision):
        return None
    return Refusal(Reason.MODEL_UNAVAILABLE, _NO_COMMIT.format(copy.model_id))


@dataclass(frozen=True)
class DownloadRules:
    """`image` is Stowage's own, and `endpoint` the mirror that the controller asks."""

    cluster: ClusterState
    policy: QueuePolicy
    image: str
    endpoint: str | None = None

    def before_placing(
        self,
        state: BentoState,
        request: ReplicaRequest,
        decision: Decision,
        progress: Mapping[str, Progress],
    ) -> tuple[list[DownloadAction], Refusal | None]:
        """What to do, and why the decision must wait. `progress` is by the UID of a pod."""
        copy = copy_of(request.spec)
        if copy is None or not (nodes := self._nodes(request, decision, copy)):
            return [], None
        if refusal := commit_refusal(request, decision):
            return [], refusal
        actions = [a for node in nodes for a in self._actions(state, request, copy, node)]
        started = {a.job["metadata"]["name"] for a in actions if isinstance(a, StartDownload)}
        missing: list[tuple[str, Download | None]] = []
        for node in nodes:
            name = self._name(request, copy, node)
            download = None if name in started else self._download(request, name)
            if not (download and is_done(download, self.cluster)):
                missing.append((name, download))
        if not missing:
            return actions, None
        if copy.cache.host_path and isinstance(decision, Admit):
            for node in sorted(self._nodes_ahead(state, request, decision) - set(nodes)):
                actions += self._actions(state, request, copy, node)
        return actions, waiting_for(copy, missing, self.cluster, progress)

    def releases(self, state: BentoState) -> Iterator[DownloadAction]:
        """Gives up the Jobs that the Bento has no more use for, which stops those that run."""
        if state.spec is None:
            return
        copy, uid = copy_of(state.spec), state.bento.metadata.uid
        for download in self.cluster.downloads.of(state.bento.namespace):
            metadata = download.job.metadata
            if not metadata.is_owned_by(uid):
                continue
            done = is_done(download, self.cluster)
            if copy and download.is_of(copy):
                # A node that comes back under the same name may have an empty disk.
                node_gone = copy.cache.host_path and not self.cluster.snapshot.host(download.node)
                needed = not node_gone and (done or bool(state.wanted))
            else:
                needed = done and bool(state.old)
            if not needed:
                others = tuple(each for each in metadata.owner_references if each.uid != uid)
                yield SetOwners(download, others)

    def _nodes(self, request: ReplicaRequest, decision: Decision, copy: ModelCopy) -> Sequence[str]:
        """A node for each Job that the decision needs, or "" for a Job that may run anywhere."""
        nodes: Sequence[str] = ()
        if isinstance(decision, Admit):
            nodes = [pod.node for pod in decision.placement.spec.pods]
        if copy.cache.host_path:
            return nodes
        # A claim is filled while the GPUs are still busy, but not for a Bento that cannot run.
        if isinstance(decision, Wait):
            if not decision.refusal.idle_fits:
                return ()
            nodes = decision.refusal.idle_fits[0].nodes
        namespace = request.bento.namespace
        needs = self.cluster.storage.needs(with_cache_claim(PodSpec(), copy.cache), namespace)
        # The Job is the claim's first user, so its node decides the zone of a new volume.
        if not (needs.one_node or needs.together):
            return [""]
        attached = attached_node(copy.cache, namespace, self.cluster)
        return () if isinstance(decision, ScaleUp) else [attached or nodes[0]]

    def _nodes_ahead(self, state: BentoState, request: ReplicaRequest, first: Admit) -> set[str]:
        """Where the other missing replicas would go, so that those nodes download meanwhile."""
        placed = {request.index, *(each.index for each in state.live)}
        alike = (each for each in state.wanted if role_of(each) == role_of(request.index))
        missing = [each for each in alike if each not in placed][:_MOST_REPLICAS_AHEAD]
        placements = [first.placement]
        with ExitStack() as stack:
            for index in missing:
                stack.enter_context(self.cluster.including(placements[-1]))
                other = replace(request, index=index, replaces=(), yields=(), free_only=True)
                other = replace(other, peers=[*request.peers, *placements])
                decision = schedule(other, self.cluster, self.policy)
                if not isinstance(decision, Admit):
                    break
                placements.append(decision.placement)
        return {pod.node for each in placements for pod in each.spec.pods}

    def _actions(
        self, state: BentoState, request: ReplicaRequest, copy: ModelCopy, node: str
    ) -> list[DownloadAction]:
        name = self._name(request, copy, node)
        download, bento = self._download(request, name), state.bento
        owners = download.job.metadata.owner_references if download else ()
        joins = not (download and download.job.metadata.is_owned_by(bento.metadata.uid))
        owners += (msgspec.structs.replace(bento.as_owner(), controller=False),) * joins
        job = download_job(request.spec, copy, node=node, image=self.image, endpoint=self.endpoint)
        digest = hashlib.sha256(msgspec.json.encode(job, order="sorted")).hexdigest()[:8]
        if download and not self._is_due(download, digest, state, request.index):
            return [SetOwners(download, owners)] * joins
        tries = _tries(download) + 1 if download and download.failed else 1
        job["metadata"]["annotations"] |= {
            keys.DOWNLOAD_DIGEST: digest,
            keys.DOWNLOAD_TRY: str(tries),
        }
        job["metadata"] |= {
            "name": name,
            "namespace": bento.namespace,
            "ownerReferences": to_data(owners),
        }
        return [StartDownload(job, download)]

    def _is_due(self, download: Download, digest: str, state: BentoState, index: int) -> bool:
        """Whether the Job is to be replaced. `digest` is that of the Job that would replace it."""
        metadata = download.job.metadata
        created = parse_time(metadata.creation_timestamp)
        if is_done(download, self.cluster):
            # A crash loop may mean that the files were deleted. A new Job checks and mends them.
            last = state.attempts.last(index)
            if last is None or last.outcome != "Failed" or state.attempts.keeps_room(index):
                return False
            return created < parse_time(last.ended_at)
        differs = metadata.annotations.get(keys.DOWNLOAD_DIGEST) != digest
        if download.failed:
            # A Job that differs, as by its token, is worth a try before the same one is again.
            doublings = 0 if differs else min(_tries(download), 8)
            wait = min(_FIRST_RETRY_SECONDS * 2**doublings, _LONGEST_RETRY_SECONDS)
            return state.now >= (download.job.failed_at or created) + wait
        pod = pod_of(download, self.cluster)
        started = pod is not None and pod.phase != "Pending"
        return differs and not started and state.now >= created + _START_SECONDS

    def _name(self, request: ReplicaRequest, copy: ModelCopy, node: str) -> str:
        """A claim or a node that is made anew is empty, so its UID is part of the name."""
        if name := copy.cache.claim_name:
            claim = self.cluster.storage.claims.get(f"{request.bento.namespace}/{name}")
            place = claim.metadata.uid if claim else ""
        else:
            host = self.cluster.snapshot.host(node)
            place = f"{node}/{host.node.metadata.uid if host else ''}"
        stem = copy.model_id.rpartition("/")[2]
        return child_name(stem, cache_name(copy.cache), copy.folder, place, suffix="download")

    def _download(self, request: ReplicaRequest, name: str) -> Download | None:
        return self.cluster.downloads.get(request.bento.namespace, name)


def _tries(download: Download) -> int:
    stated = download.job.metadata.annotations.get(keys.DOWNLOAD_TRY, "")
    return int(stated) if stated.isdecimal() else 1
