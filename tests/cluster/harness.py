"""What cluster tests drive: a real control plane, and the real controller."""

import os
import time
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import psutil
import yaml

from stowage.api import keys
from stowage.api.fleet import NodeGroup
from stowage.kube import kinds
from stowage.kube.client import ApiError
from stowage.kube.kinds import Kind
from stowage.sandbox import chart, daemons
from stowage.sandbox.control_plane import SERVICE_ACCOUNTS
from stowage.sandbox.identity import AgentLogins
from stowage.sandbox.nodes import node_agents, register_nodes
from stowage.sandbox.tools import run_tool
from stowage.sandbox.versions import Versions

NAMESPACES = Kind("v1", "namespaces")
VERSIONS = Versions(
    os.environ.get("STOWAGE_KUBERNETES_VERSION") or Versions.kubernetes,
    os.environ.get("STOWAGE_HELM_VERSION") or Versions.helm,
)

# Owners come before what they would create again.
_SWEPT_KINDS = (
    kinds.BENTOS,
    kinds.PLACEMENTS,
    Kind("apps/v1", "deployments"),
    Kind("apps/v1", "replicasets"),
    kinds.STATEFUL_SETS,
    kinds.JOBS,
    Kind("policy/v1", "poddisruptionbudgets"),
    kinds.PODS,
    kinds.SERVICES,
    kinds.CLAIMS,
    kinds.VOLUMES,
    kinds.CLASSES,
    Kind("resource.k8s.io/v1", "resourceclaims"),
    Kind("resource.k8s.io/v1", "resourceclaimtemplates"),
    Kind("resource.k8s.io/v1", "resourceslices"),
    Kind("resource.k8s.io/v1", "deviceclasses"),
    Kind("scheduling.k8s.io/v1", "priorityclasses"),
    Kind("node.k8s.io/v1", "runtimeclasses"),
    kinds.NODES,
    kinds.INVENTORIES,
    kinds.CALIBRATIONS,
    kinds.TEAMS,
)
_BUILT_IN = (
    kinds.SERVICES.path("default", "kubernetes"),
    "/apis/scheduling.k8s.io/v1/priorityclasses/system-cluster-critical",
    "/apis/scheduling.k8s.io/v1/priorityclasses/system-node-critical",
)
# A controller may already have sent a write for an owner that the sweep has just deleted.
_WRITES_IN_FLIGHT_SECONDS = 0.1


def _etcd_folder(kind):
    if kind.api_version == keys.API_VERSION:
        return f"/registry/{keys.GROUP}/{kind.plural}/"
    historic = {kinds.NODES: "minions", kinds.SERVICES: "services/specs"}
    return f"/registry/{historic.get(kind, kind.plural)}/"


def _keys_under(folder):
    """A range for etcd. It ends at "0", which is the character after the folder's "/"."""
    start, end = (b64encode(key.encode()).decode() for key in (folder, f"{folder[:-1]}0"))
    return {"key": start, "range_end": end, "keys_only": True}


def eventually(check, timeout=60):
    """Polls until `check()` is truthy and raises no AssertionError, and returns its value."""
    __tracebackhide__ = True
    deadline, pause = time.monotonic() + timeout, 0.02
    while True:
        started = time.monotonic()
        expired = started > deadline
        try:
            if value := check():
                return value
        except AssertionError:
            if expired:
                raise
        if expired:
            raise AssertionError(f"{check} still gave {value!r} after {timeout} s")
        # A slow check runs less often, since it takes the CPU from the work that it waits for.
        time.sleep(max(pause, min(time.monotonic() - started, 0.5)))
        pause = min(pause * 1.5, 0.25)


class Cluster:
    """A control plane with the chart installed. `client`, kubectl and helm are administrators."""

    def __init__(self, plane):
        self.plane = plane
        self.kubeconfig = plane.folder.kubeconfig
        self.client = plane.client
        self._agent_logins = AgentLogins(self.kubeconfig)

    def kubectl(self, *args, stdin=None, check=True):
        return self._run("kubectl", args, stdin, check)

    def helm(self, *args, stdin=None, check=True):
        return self._run("helm", args, stdin, check)

    def account_kubeconfig(self, service_account_name):
        return self.plane.account_kubeconfig(service_account_name)

    def agent_kubeconfig(self, node):
        """Logs in as an agent's pod does: with a token that is bound to a pod on the node.

        The pod is marked as finished, so that it takes no room. It is in the chart's namespace, so
        that no sweep removes it, and has a finalizer, so that it outlasts a Node that is missing.
        """
        spec = {
            "nodeName": node,
            "serviceAccountName": chart.AGENT_ACCOUNT,
            "containers": [{"name": "agent", "image": "stowage"}],
        }
        metadata = {"generateName": "agent-", "finalizers": ["stowage.dev/test"]}
        pods = kinds.PODS.path(chart.NAMESPACE)
        name = self.client.create(pods, {"metadata": metadata, "spec": spec})["metadata"]["name"]
        self.client.patch(f"{pods}/{name}/status", {"status": {"phase": "Succeeded"}})
        bound = {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": name}}
        tokens = SERVICE_ACCOUNTS.path(chart.NAMESPACE, chart.AGENT_ACCOUNT, "token")
        config = yaml.safe_load(self.kubeconfig.read_text())
        token = self.client.create(tokens, {"spec": bound})["status"]["token"]
        config["users"][0]["user"] = {"token": token}
        path = self.plane.folder.state / f"{name}.kubeconfig"
        path.write_text(yaml.safe_dump(config))
        return path

    def add_nodes(self, *groups):
        """Registers NodeGroups, or their cluster-file dicts, and runs each node's agent once."""
        groups = [msgspec.convert(group, NodeGroup) for group in groups]
        names = register_nodes(self.client, groups)
        for agent in node_agents(self._agent_logins, groups).values():
            agent.refresh()
        return names

    def objects(self):
        """The paths of all that tests make, apart from the chart's and Kubernetes' own.

        It runs around every test, so it reads etcd's keys in one request. A list of each kind from
        the API server would cost more than most tests do.
        """
        reads = [{"request_range": _keys_under(_etcd_folder(kind))} for kind in _SWEPT_KINDS]
        replies = self.plane.ask_etcd("txn", {"success": reads})["responses"]
        paths = []
        for kind, reply in zip(_SWEPT_KINDS, replies, strict=True):
            for entry in reply["response_range"].get("kvs", ()):
                key = b64decode(entry["key"]).decode().removeprefix(_etcd_folder(kind))
                namespace, _, name = key.rpartition("/")
                if namespace != chart.NAMESPACE:
                    paths.append(kind.path(namespace, name))
        return [path for path in paths if path not in _BUILT_IN]

    def listed_objects(self):
        """What `objects()` must equal, from the API server."""
        paths = (
            kind.path(metadata.get("namespace", ""), metadata["name"])
            for kind in _SWEPT_KINDS
            for item in (self.client.find(kind.path()) or {}).get("items") or ()
            if (metadata := item["metadata"]).get("namespace") != chart.NAMESPACE
        )
        return [path for path in paths if path not in _BUILT_IN]

    def sweep(self, keep=()):
        """Deletes `objects()` other than `keep`, until controllers add no more."""
        keep, deleted = set(keep), set()

        def nothing_left():
            if paths := [path for path in self.objects() if path not in keep]:
                with ThreadPoolExecutor(8) as pool:
                    list(pool.map(self._remove, paths, [each in deleted for each in paths]))
                deleted.update(paths)
                time.sleep(_WRITES_IN_FLIGHT_SECONDS)
            assert paths == []
            return True

        eventually(nothing_left)

    def _remove(self, path, is_second_try):
        self.client.delete(path, gracePeriodSeconds=0)
        try:
            if is_second_try:
                self.client.patch(path, {"metadata": {"finalizers": None}})
        except ApiError as error:
            if error.status != 404:
                raise

    def _run(self, tool, args, stdin, check):
        result = run_tool(self.plane.folder, tool, *map(str, args), stdin=stdin)
        assert not (check and result.returncode), f"{tool} {args} failed: {result.stderr}"
        return result


class _Daemon:
    def __init__(self, plane, name):
        self._plane, self._name = plane, name
        self.log_path = plane.processes.log_path(name)

    def stop(self, grace_seconds=10):
        """Sends SIGTERM, then SIGKILL. With no grace it is a crash."""
        self._plane.processes.stop(self._name, grace_seconds=grace_seconds)

    def is_running(self):
        return self._plane.processes.is_running(self._name)


class Controller(_Daemon):
    """`stowage controller` as a process, under the chart's service account."""

    def __init__(self, plane, default_args=()):
        super().__init__(plane, daemons.CONTROLLER)
        self._default_args = self.args = tuple(default_args)

    def start(self, *args):
        """Returns once it is ready. Does nothing if it is running with these arguments."""
        args = args or self._default_args
        if args != self.args or not self.is_running():
            self.stop(grace_seconds=0)
            self.args = args
            daemons.start_controller(self._plane, *args)


class Kubelet(_Daemon):
    """The sandbox's simulated kubelet as a process."""

    def __init__(self, plane):
        super().__init__(plane, daemons.KUBELET)

    def start(self):
        if not self.is_running():
            daemons.start_kubelet(self._plane)


def sandbox_processes(root):
    """The live processes that work inside `root`, found without the sandbox's own records."""
    return [
        process
        for process in psutil.process_iter(["cwd"])
        if process.info["cwd"] and Path(process.info["cwd"]).is_relative_to(root.resolve())
    ]
