"""Reads a cluster: a cluster file, or what `kubectl get -o yaml` printed of a real one."""

from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from stowage.api import keys
from stowage.api.base import PartialObject
from stowage.api.calibration import Calibration
from stowage.api.inventory import NodeInventory
from stowage.api.node import Node
from stowage.api.parsing import parse
from stowage.api.placement import BentoPlacement
from stowage.api.pod import Pod
from stowage.api.policy import PriorityClass, Quota
from stowage.api.team import Team
from stowage.errors import InputError
from stowage.files.documents import read_documents
from stowage.files.fleet import fleet_of
from stowage.files.stored import parse_stored
from stowage.placement.cluster.node_usage import BoundPod
from stowage.placement.cluster.simulation import cluster_of_fleet
from stowage.placement.cluster.state import ClusterState


def read_cluster(path: Path) -> ClusterState:
    """Reads the cluster's state. Kinds that do not affect placement are skipped."""
    documents = read_documents(path)
    first = next(documents, None)
    documents = chain([first] if first else [], documents)
    if first is None or "kind" not in first.data:
        return cluster_of_fleet(fleet_of(path, documents))
    cluster, has_nodes = ClusterState(), False
    for document in documents:
        document.read(partial(_enter, cluster))
        has_nodes |= document.data["kind"] == "Node"
    if not has_nodes:
        raise InputError(
            f"{path}: holds no Node. Give a cluster file, which lists groups under nodes, or the "
            "output of kubectl get nodes,nodeinventories,pods -A -o yaml"
        )
    return cluster


def _enter(cluster: ClusterState, data: dict[str, Any]) -> None:
    if "kind" not in data:
        raise InputError("has no kind; keep a cluster file apart from kubectl's output")
    metadata = parse(data, PartialObject).metadata
    name, namespace = metadata.name, metadata.namespace or "default"
    key = f"{namespace}/{name}"
    # An object is later found by its own metadata, which must give the same key.
    data = data | {"metadata": data["metadata"] | {"name": name, "namespace": namespace}}
    match data["kind"]:
        case "Node":
            cluster.set_node(name, parse(data, Node))
        case "NodeInventory":
            cluster.set_inventory(name, parse(data, NodeInventory).spec)
        case "Pod":
            cluster.set_pod(key, BoundPod.of(parse(data, Pod)))
        case "BentoPlacement":
            cluster.set_placement(key, parse_stored(data, BentoPlacement))
        case "Calibration":
            cluster.set_calibration(name, parse(data, Calibration))
        case "Team" if str(data.get("apiVersion")).startswith(keys.GROUP):
            cluster.teams.set_team(name, parse_stored(data, Team))
        case "Namespace":
            cluster.teams.set_namespace(name, metadata.labels)
        case "ResourceQuota":
            cluster.quotas[key] = parse(data, Quota)
        case "PriorityClass":
            cluster.priority_classes[name] = parse_stored(data, PriorityClass)
