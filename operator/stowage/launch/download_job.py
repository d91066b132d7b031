"""The Job that downloads a model into `model.cache`. It has no GPU and no API token."""

import re
from pathlib import PurePosixPath

from stowage.api import keys
from stowage.api.base import to_data
from stowage.api.bento import BentoSpec
from stowage.api.model_cache import MOUNT_PATH
from stowage.launch.frameworks.setup import literal
from stowage.launch.layout import NAME_PREFIX, Manifest
from stowage.launch.model_cache import VOLUME, cache_volume
from stowage.launch.own_containers import IMAGE_USER, unprivileged
from stowage.placement.cluster.downloads import cache_name
from stowage.placement.request.model_cache import ModelCopy
from stowage.placement.request.node_filters import missing_gpu_tolerations, only_nodes
from stowage.placement.request.template import read_template

CONTAINER = "download"

_SCRATCH = f"{NAME_PREFIX}scratch"
_SCRATCH_PATH = "/var/cache/stowage-scratch"
_RESOURCES = {
    "requests": {"cpu": "250m", "memory": "512Mi"},
    # The Xet client buffers several GiB on a fast network.
    "limits": {"cpu": "4", "memory": "10Gi"},
}
_FILE_VARIABLES = ("HF_TOKEN_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR")
_HUB_VARIABLES = re.compile(
    r"HF_TOKEN|HUGGING_FACE_HUB_TOKEN|HF_ENDPOINT|HF_HUB_DISABLE_XET|HF_HUB_\w+_TIMEOUT"
    r"|HF_XET_(?!CACHE)\w+|(?i:(https?|all|no)_proxy)|" + "|".join(_FILE_VARIABLES)
)
# These win over whatever the template's `envFrom` holds.
_OWN_VARIABLES = {
    "HF_HOME": _SCRATCH_PATH,
    "HF_XET_CACHE": f"{_SCRATCH_PATH}/xet",
    "TMPDIR": _SCRATCH_PATH,
    "HF_HUB_OFFLINE": "0",
    "TRANSFORMERS_OFFLINE": "0",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_VERBOSITY": "error",  # Its warnings quote URLs, with a mirror's password.
}
_INHERITED = ("imagePullSecrets", "serviceAccountName", "dnsConfig", "hostAliases")
_IDENTITY = ("runAsUser", "runAsGroup", "fsGroup", "supplementalGroups", "seLinuxOptions")


def download_job(
    spec: BentoSpec, copy: ModelCopy, *, node: str, image: str, endpoint: str | None = None
) -> Manifest:
    """It has no name, namespace or owner yet. Without a `node`, kube-scheduler chooses one.

    `backoffLimit` is 0, because Stowage makes each new try from a Bento's current template.
    """
    labels = {keys.BENTO_LABEL: keys.NO_BENTO, keys.DOWNLOAD_LABEL: "true"}
    annotations = {
        keys.DOWNLOAD_CACHE: cache_name(copy.cache),
        keys.DOWNLOAD_FOLDER: copy.folder,
        keys.DOWNLOAD_NODE: node,
    }
    template = {
        "metadata": {
            "labels": labels,
            "annotations": {**keys.DO_NOT_EVICT, keys.PROGRAM_CONTAINER: CONTAINER},
        },
        "spec": _pod(spec, copy, image, endpoint) | _placing(spec, node),
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"labels": labels, "annotations": annotations},
        "spec": {"backoffLimit": 0, "template": template},
    }


def _pod(spec: BentoSpec, copy: ModelCopy, image: str, endpoint: str | None) -> Manifest:
    own = (spec.template or {})["spec"]
    engine = own["containers"][0]
    variables = _hub_variables(engine.get("env") or [])
    mounts = _mounts_of_files(engine.get("volumeMounts") or [], variables)
    names = {each["name"] for each in mounts}
    flags = {
        "cache": MOUNT_PATH,
        "model": copy.model_id,
        "revision": copy.revision,
        "endpoint": endpoint,
        "report": "/dev/termination-log",
    }
    container = {
        "name": CONTAINER,
        "image": image,
        # -I ignores a PYTHONPATH or PYTHONHOME that was meant for the engine.
        "command": ["python3", "-I", "-m", "stowage.hub.download"],
        "args": [f"--{flag}={literal(value)}" for flag, value in flags.items() if value]
        + ["--consolidated"] * copy.consolidated,
        "env": [*variables, *({"name": k, "value": v} for k, v in _OWN_VARIABLES.items())],
        "envFrom": engine.get("envFrom") or [],
        "resources": _RESOURCES,
        "volumeMounts": [
            {"name": VOLUME, "mountPath": MOUNT_PATH},
            {"name": _SCRATCH, "mountPath": _SCRATCH_PATH},
            *mounts,
        ],
        "securityContext": unprivileged(),
    }
    return {
        **{key: own[key] for key in _INHERITED if own.get(key)},
        "containers": [container],
        "volumes": [
            cache_volume(copy.cache),
            {"name": _SCRATCH, "emptyDir": {}},
            *(each for each in own.get("volumes") or () if each["name"] in names),
        ],
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": _security(own, on_host=not copy.cache.claim_name),
    }


def _hub_variables(env: list[Manifest]) -> list[Manifest]:
    """With those that they refer to as $(NAME), which always come earlier."""
    kept: list[Manifest] = []
    for each in reversed(env):
        referred = any(f"$({each['name']})" in (other.get("value") or "") for other in kept)
        if referred or _HUB_VARIABLES.fullmatch(each["name"]):
            kept.append(each)
    return kept[::-1]


def _mounts_of_files(mounts: list[Manifest], variables: list[Manifest]) -> list[Manifest]:
    """The mounts that hold a token's file, or the authorities of a proxy or a mirror."""
    named = (each.get("value") for each in variables if each["name"] in _FILE_VARIABLES)
    paths = [PurePosixPath(each) for each in named if each]
    holding = (m for m in mounts if any(path.is_relative_to(m["mountPath"]) for path in paths))
    return [{**each, "readOnly": True} for each in holding]


def _security(own: Manifest, *, on_host: bool) -> Manifest:
    """It writes as the template's user, who must be able to use the volume in any case.

    The kubelet makes a host path that only root may write to, and applies no fsGroup there.
    """
    stated = (own.get("securityContext") or {}) | (
        own["containers"][0].get("securityContext") or {}
    )
    identity = {key: stated[key] for key in _IDENTITY if stated.get(key) is not None}
    if on_host:
        identity = {"runAsUser": 0, "runAsGroup": 0} | identity
    else:
        # Where the template names no group, the volume is handed to the image's.
        identity = {"fsGroup": IMAGE_USER, "fsGroupChangePolicy": "OnRootMismatch"} | identity
    return identity | {
        "runAsNonRoot": identity.get("runAsUser") != 0,
        "seccompProfile": {"type": "RuntimeDefault"},
    }


def _placing(spec: BentoSpec, node: str) -> Manifest:
    """It may run on a GPU node, which may be the only kind that reaches the volume."""
    stated = read_template(spec).tolerations
    for_gpus = missing_gpu_tolerations(stated, keys.GPU_RESOURCES.values())
    placing = {
        "tolerations": to_data([*stated, *for_gpus]),
        "nodeSelector": {"kubernetes.io/os": "linux"},
    }
    if not node:
        return placing
    # Unlike nodeName, this goes through kube-scheduler, which binds a claim that waits for a pod.
    required = {"requiredDuringSchedulingIgnoredDuringExecution": to_data(only_nodes([node]))}
    return placing | {"affinity": {"nodeAffinity": required}}
