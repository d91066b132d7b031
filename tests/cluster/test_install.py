"""Stowage works once installed, away from the checkout and its development tools."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from stowage.kube.client import Client
from stowage.kube.kinds import NODES

CHECKOUT = Path(__file__).parents[2]
BENTO = """
apiVersion: stowage.dev/v1alpha1
kind: Bento
metadata: {name: small}
spec: {resources: {gpu: 1, gpuType: nvidia-l4}}
"""
FLEET = "nodes: [{name: cpu}, {name: l4, gpu: NVIDIA L4}]"


def run(*command, cwd):
    """Runs as from a plain shell, even if the tests were started by a git hook."""
    hidden = ("PYTHONPATH", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    environment = {key: value for key, value in os.environ.items() if key not in hidden}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    """Built from the source archive, so that is checked too."""
    run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A new repository with the checkout's files as they are now, committed or not."""
    run("git", "init", "--bare", cwd=folder)
    git = ("git", f"--git-dir={folder}", f"--work-tree={CHECKOUT}")
    settings = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    run(*git, "add", ".", cwd=CHECKOUT)
    run(*git, *settings, "commit", "--no-gpg-sign", "--no-verify", "-m", "Test", cwd=CHECKOUT)
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Starts empty. Both installs share it, so that dependencies are fetched once."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder)
    return folder


@pytest.fixture(scope="module", params=[wheel, git_url])
def stowage(request, environment, tmp_path_factory):
    source = request.param(tmp_path_factory.mktemp("source"))
    pip = (sys.executable, "-m", "pip", "--python", environment / "bin/python")
    run(*pip, "install", "--no-compile", source, cwd=environment)
    yield environment / "bin/stowage"
    run(*pip, "uninstall", "--yes", "stowage-operator", cwd=environment)


def test_plan(stowage, tmp_path):
    (tmp_path / "bento.yaml").write_text(BENTO)
    (tmp_path / "fleet.yaml").write_text(FLEET)
    output = run(
        stowage, "plan", "bento.yaml", "--cluster", "fleet.yaml", "-o", "json", cwd=tmp_path
    )
    (placement,) = json.loads(output)["placements"]
    assert [(pod["node"], pod["gpus"]) for pod in placement["spec"]["pods"]] == [("l4-0", 1)]


def test_sandbox(stowage, binaries, tmp_path):
    try:
        run(stowage, "sandbox", "up", "--dir", "box", cwd=tmp_path)
        node = Client(tmp_path / "box/kubeconfig").get(NODES.path(name="l4-0"))
        assert node["metadata"]["labels"]["stowage.dev/gpu.type"] == "nvidia-l4"
    finally:
        run(stowage, "sandbox", "down", "--dir", "box", cwd=tmp_path)
