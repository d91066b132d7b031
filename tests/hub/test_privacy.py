"""What a look-up tells the hub and the log. It runs in a new process, as in the controller."""

import os
import subprocess
import sys

import pytest

from tests.hub.mock_hub import MockHub

PASSWORD = "neverShown"
LOOK_UP = """
import logging
from stowage.cli.daemon_logging import LogFormat, start_logging
from stowage.hub.lookup import fetch_model

start_logging(LogFormat.TEXT)
logging.getLogger("stowage.hub").info("found %s", fetch_model("org/model").config["model_type"])
"""


@pytest.fixture(scope="module")
def look_up(tmp_path_factory):
    """The paths that a mirror with a login was asked for, and the log."""
    with MockHub("org/model", {"config.json": b'{"model_type": "llama"}'}).serving() as hub:
        variables = {
            "PATH": os.environ["PATH"],
            "HF_HOME": str(tmp_path_factory.mktemp("home")),
            "HF_ENDPOINT": hub.url.replace("//", f"//user:{PASSWORD}@"),
        }
        ended = subprocess.run(
            [sys.executable, "-c", LOOK_UP], env=variables, capture_output=True, text=True
        )
    assert ended.returncode == 0, ended.stderr
    return [path for path, _ in hub.requests], ended.stderr


def test_the_log_does_not_show_a_mirrors_password(look_up):
    _, log = look_up
    assert "INFO stowage.hub found llama" in log
    assert PASSWORD not in log


def test_the_hub_is_asked_only_for_the_models_files(look_up):
    paths, _ = look_up
    assert {path.partition("/resolve/")[0] for path in paths} == {"/org/model"}
