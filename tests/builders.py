"""Small builders for Bentos, nodes and pods."""

import msgspec
from msgspec.structs import replace

from stowage.api.bento import parse_bento
from stowage.api.fleet import Fleet
from stowage.api.pod import Pod
from stowage.placement.cluster.node_usage import BoundPod
from stowage.placement.cluster.simulation import cluster_of_fleet
from stowage.placement.search.decide import decide

H100 = {
    "name": "h100",
    "gpu": "NVIDIA H100 80GB HBM3",
    "gpus": 8,
    "interconnect": "nvswitch",
    "networkGbps": 3200,
    "cpu": 208,
    "memory": "1800Gi",
    "resources": {"rdma/hca": 63},
}
A100 = {**H100, "name": "a100", "gpu": "NVIDIA A100-SXM4-40GB", "networkGbps": 400}
L4 = {"name": "l4", "gpu": "NVIDIA L4", "gpus": 4, "cpu": 48, "memory": "192Gi"}
T4 = {**L4, "name": "t4", "gpu": "Tesla T4"}
RTX2080TI = {
    **L4,
    "name": "rtx",
    "gpu": "NVIDIA GeForce RTX 2080 Ti",
    "networkGbps": 100,
    "resources": H100["resources"],
}
CPU = {"name": "cpu", "cpu": 32, "memory": "128Gi"}

LLAMA = {"gatedMlp": True, "kvHeads": 8, "vocab": 128256}
LLAMA_8B = {"shape": {**LLAMA, "layers": 32, "hidden": 4096, "heads": 32, "ffn": 14336}}
LLAMA_70B = {"shape": {**LLAMA, "layers": 80, "hidden": 8192, "heads": 64, "ffn": 28672}}


def manifest(name="model", **spec):
    return {
        "apiVersion": "stowage.dev/v1alpha1",
        "kind": "Bento",
        "metadata": {"name": name},
        "spec": spec,
    }


def bento(name="model", **spec):
    return parse_bento(manifest(name, **spec))


def state(*groups):
    return cluster_of_fleet(msgspec.convert({"nodes": groups}, Fleet))


def decision(cluster, **spec):
    return decide(bento(**spec).spec, cluster.snapshot)


def displacing(placement, *keys):
    return replace(placement, spec=replace(placement.spec, displaces=keys))


def container(name="main", **requests):
    """`gpu` stands for nvidia.com/gpu."""
    limits = {"nvidia.com/gpu": requests.pop("gpu")} if "gpu" in requests else {}
    return {"name": name, "image": "model", "resources": {"requests": requests, "limits": limits}}


def pod(name, node, *, labels=None, **requests):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"nodeName": node, "containers": [container(**requests)]},
    }


def occupy(cluster, name, node, **fields):
    data = pod(name, node, **fields)
    data["metadata"]["namespace"] = "default"
    cluster.set_pod(f"default/{name}", BoundPod.of(msgspec.convert(data, Pod)))


def change_node(cluster, name, **parts):
    """Replaces fields of a node's `metadata`, `spec` or `status`."""
    node = cluster.snapshot.host(name).node
    data = msgspec.to_builtins(node)
    for part, fields in parts.items():
        data[part] = {**data.get(part, {}), **fields}
    cluster.set_node(name, msgspec.convert(data, type(node)))
