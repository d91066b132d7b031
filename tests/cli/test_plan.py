import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.builders import L4, LLAMA_8B, manifest
from tests.cli.commands import fresh_stowage, stowage

ROOT = Path(__file__).parents[2]
FLEET = ROOT / "operator/stowage/sandbox/fleet.yaml"


@pytest.fixture
def one_node(tmp_path):
    path = tmp_path / "cluster.yaml"
    path.write_text(yaml.safe_dump({"nodes": [L4]}))
    return path


def test_the_examples_are_planned_the_same_every_time():
    files = sorted(ROOT.glob("examples/*.yaml"))
    runs = [fresh_stowage("plan", *files, "--cluster", FLEET, "-o", "json") for _ in range(2)]
    assert runs[0].stdout == runs[1].stdout
    assert runs[0].returncode == 1
    assert [each["name"] for each in json.loads(runs[0].stdout)["unplaced"]] == ["too-big"]


def test_each_takes_every_bento_alone(one_node):
    text = yaml.safe_dump_all([manifest(name, resources={"gpu": 4}) for name in "ab"])
    together = stowage("plan", "-", "--cluster", one_node, stdin=text)
    assert together.returncode == 1
    assert "b is not placed (InsufficientCapacity)" in together.stdout
    assert stowage("plan", "-", "--cluster", one_node, "--each", stdin=text).returncode == 0


def test_two_bentos_that_the_namespace_flag_makes_one_are_refused(one_node):
    stated = manifest("a") | {"metadata": {"name": "a", "namespace": "ml"}}
    text = yaml.safe_dump_all([stated | {"metadata": {"name": "a"}}, stated])
    result = stowage("plan", "-", "--cluster", one_node, "-n", "ml", stdin=text)
    assert (result.returncode, "would both be ml/a" in result.stderr) == (2, True)


def test_local_plans_against_this_machine():
    text = yaml.safe_dump(manifest(platforms=["linux", "macos", "windows"], resources={"cpu": 1}))
    result = stowage("plan", "-", "--local", "-o", "yaml", stdin=text)
    assert yaml.safe_load(result.stdout)["placements"][0]["spec"]["podRequests"] == {"cpu": "1"}


def test_bad_input_exits_with_2_and_no_traceback(one_node):
    result = stowage("plan", "missing.yaml", "--cluster", one_node)
    assert result.returncode == 2
    assert result.stderr == "stowage: missing.yaml: No such file or directory\n"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "stowage", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert not imported & {"scipy", "numpy", "kopf", "kubernetes"}


def test_explain_shows_memory_time_layers_and_runners_up():
    text = yaml.safe_dump(manifest(model=LLAMA_8B, training={}, resources={"gpu": 8}))
    shown = stowage("plan", "-", "--cluster", FLEET, "--explain", stdin=text).stdout
    for part in ("Memory on the fullest GPU", "Step time", "RECOMPUTE", "Runners-up", "a100"):
        assert part in shown
    data = stowage("plan", "-", "--cluster", FLEET, "--explain", "-o", "json", stdin=text).stdout
    assert all(each["why"] for each in json.loads(data)["explanations"][0]["runnersUp"])


def test_a_model_id_is_looked_up(one_node):
    text = yaml.safe_dump(manifest(model={"id": "distilbert/distilgpt2"}, serving={}))
    result = stowage("plan", "-", "--cluster", one_node, "-o", "json", stdin=text)
    assert json.loads(result.stdout)["placements"][0]["spec"]["gpus"] == 1
