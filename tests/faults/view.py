"""The cluster at one revision of etcd, read from the API with none of the controller's code."""

from collections import Counter
from dataclasses import dataclass, field

from stowage.kube import kinds
from stowage.sandbox.pods import HOLD

NAMESPACE = "default"
PRIORITIES = {"low": 10, "high": 20, "top": 30}
GPU = "nvidia.com/gpu"
BENTO_LABEL = "stowage.dev/bento"


@dataclass(frozen=True)
class Node:
    name: str
    gpus: int
    cordoned: bool
    divided: bool = False
    """Whether its `gpus` are MIG slices or time slices."""
    gpu_type: str = ""


@dataclass(frozen=True)
class Replica:
    name: str
    bento: str
    index: int
    nodes: tuple[str, ...]
    gpus_per_pod: int
    displaces: tuple[str, ...] = ()
    revision: str = ""


@dataclass(frozen=True)
class Bento:
    """From `seen` on, the fields are what its status says.

    `seen` is whether the status answers the current spec. `ended` has the placements whose end it
    gives a reason for, and `stalled` the reason why a rollout does not go on. `placed` is the
    message of its `Placed` condition, for whoever reads the report of a failed check.
    """

    replicas: int
    pods: int
    gpus_per_pod: int
    priority: int = 0
    created: str = ""
    runs_pods: bool = True
    trains: bool = False
    seen: bool = True
    ready: int = 0
    ended: tuple[str, ...] = ()
    stalled: str = ""
    placed: str = ""
    shares: bool = False
    kept_type: str = ""
    """The GPU type that its training began on, and must stay on."""

    @property
    def serves(self):
        return self.runs_pods and not self.trains


@dataclass(frozen=True)
class Pod:
    """A foreign pod has no `placement`. `running` ends with a crash or the start of a deletion."""

    name: str
    uid: str
    node: str
    gpus: int
    placement: str = ""
    running: bool = True
    bento: str = ""
    index: int = 0
    image: str = ""
    phase: str = "Running"
    trains: bool = False
    owned: bool = True
    gated: bool = False
    held: bool = False
    deleted: bool = False
    evicted: bool = False
    in_service: bool = True


@dataclass(frozen=True)
class Budget:
    """`default` is set if Stowage made it."""

    bento: str
    min_available: int | None = None
    max_unavailable: int | None = None
    default: bool = False


@dataclass(frozen=True)
class View:
    gpus: dict[str, int]
    bentos: dict[str, Bento]
    replicas: tuple[Replica, ...] = ()
    pods: tuple[Pod, ...] = ()
    cordoned: frozenset[str] = frozenset()
    budgets: tuple[Budget, ...] = ()
    divided: frozenset[str] = frozenset()
    gpu_types: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, objects):
        """`objects` has what the `READERS` gave, by kind and name."""
        nodes = objects[kinds.NODES].values()
        return cls(
            gpus={each.name: each.gpus for each in nodes},
            bentos=dict(objects[kinds.BENTOS]),
            replicas=tuple(objects[kinds.PLACEMENTS].values()),
            pods=tuple(objects[kinds.PODS].values()),
            cordoned=frozenset(each.name for each in nodes if each.cordoned),
            budgets=tuple(objects[kinds.BUDGETS].values()),
            divided=frozenset(each.name for each in nodes if each.divided),
            gpu_types={each.name: each.gpu_type for each in nodes},
        )

    def matches(self, other):
        """Whether both have the same placements and pods, in any order."""
        return {*self.replicas, *self.pods} == {*other.replicas, *other.pods}

    def pods_of(self, replica):
        return {pod for pod in self.pods if pod.placement == replica.name}

    def running(self, bento):
        return [pod for pod in self.pods if pod.bento == bento and pod.running]

    def free(self):
        """Each node's GPUs, less its reservations and the pods that fill none."""
        free = Counter(self.gpus)
        for replica in self.replicas:
            free.subtract(dict.fromkeys(replica.nodes, replica.gpus_per_pod))
        slots = {(replica.name, node) for replica in self.replicas for node in replica.nodes}
        for pod in self.pods:
            free[pod.node] -= pod.gpus * ((pod.placement, pod.node) not in slots)
        return {node: free[node] for node in self.gpus}


def read_view(client):
    objects, query = {}, None
    for kind, read in READERS.items():
        listing = client.get(path_of(kind), query)
        objects[kind] = {_name(each): read(each) for each in listing["items"]}
        version = listing["metadata"]["resourceVersion"]
        query = {"resourceVersion": version, "resourceVersionMatch": "Exact"}
    return View.of(objects)


def path_of(kind):
    return kind.path("" if kind == kinds.NODES else NAMESPACE)


def _name(manifest):
    return manifest["metadata"]["name"]


def _node(manifest):
    gpus = int(manifest["status"]["allocatable"][GPU])
    cordoned = manifest["spec"].get("unschedulable", False)
    labels = manifest["metadata"]["labels"]
    divided = labels.get(f"{GPU}.product", "").endswith(("gb", "-SHARED"))
    return Node(_name(manifest), gpus, cordoned, divided, labels.get("stowage.dev/gpu.type", ""))


def _bento(manifest):
    spec, metadata, status = manifest["spec"], manifest["metadata"], manifest.get("status", {})
    resources = spec["resources"]
    conditions = status.get("conditions", ())
    return Bento(
        replicas=spec["replicas"],
        pods=resources["gpu"] // resources["gpusPerPod"],
        gpus_per_pod=resources["gpusPerPod"],
        priority=PRIORITIES[spec["priorityClassName"]],
        created=metadata["creationTimestamp"],
        runs_pods="template" in spec,
        trains="training" in spec,
        seen=status.get("observedGeneration") == metadata["generation"],
        ready=status.get("readyReplicas", 0),
        ended=tuple(
            each["placement"] for each in status.get("lastAttempts", ()) if each.get("message")
        ),
        stalled="".join(
            each["message"] for each in conditions if each["reason"] == "RolloutStalled"
        ),
        placed="".join(each["message"] for each in conditions if each["type"] == "Placed"),
        shares="gpuSharing" in resources,
        kept_type=status.get("layout", {}).get("gpuType", ""),
    )


def _replica(manifest):
    spec = manifest["spec"]
    return Replica(
        name=_name(manifest),
        bento=spec["bento"],
        index=spec.get("replica", 0),
        nodes=tuple(pod["node"] for pod in spec["pods"]),
        gpus_per_pod=spec["pods"][0]["gpus"],
        displaces=tuple(key.partition("/")[2] for key in spec.get("displaces", ())),
        revision=spec["revision"],
    )


def _pod(manifest):
    metadata, spec, status = manifest["metadata"], manifest["spec"], manifest["status"]
    labels, phase = metadata.get("labels", {}), status["phase"]
    gpus = sum(int(each["resources"]["limits"][GPU]) for each in spec["containers"])
    crashed = any(each["restartCount"] for each in status.get("containerStatuses", ()))
    deleted = "deletionTimestamp" in metadata
    return Pod(
        name=metadata["name"],
        uid=metadata["uid"],
        node=spec.get("nodeName", ""),
        gpus=0 if phase in ("Succeeded", "Failed") else gpus,
        placement=labels.get("stowage.dev/placement", ""),
        running=phase == "Running" and not (deleted or crashed),
        bento=labels.get(BENTO_LABEL, ""),
        index=int(labels.get("stowage.dev/replica", 0)),
        image=spec["containers"][0]["image"],
        phase=phase,
        trains="batch.kubernetes.io/job-name" in labels,
        owned="ownerReferences" in metadata,
        gated="schedulingGates" in spec,
        held=HOLD in metadata.get("annotations", {}),
        deleted=deleted,
        evicted=any(each["type"] == "DisruptionTarget" for each in status.get("conditions", ())),
        in_service=labels.get("stowage.dev/rank") == "0",
    )


def _budget(manifest):
    spec = manifest["spec"]
    return Budget(
        bento=spec["selector"]["matchLabels"][BENTO_LABEL],
        min_available=spec.get("minAvailable"),
        max_unavailable=spec.get("maxUnavailable"),
        default="stowage.dev/default-budget" in manifest["metadata"].get("labels", {}),
    )


READERS = {
    kinds.NODES: _node,
    kinds.BENTOS: _bento,
    kinds.PLACEMENTS: _replica,
    kinds.PODS: _pod,
    kinds.BUDGETS: _budget,
}
