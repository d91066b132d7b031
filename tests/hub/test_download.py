import errno
import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from stowage.api.model_cache import DownloadExit
from stowage.hub.download import main
from stowage.hub.download_errors import explained
from tests.cluster.harness import eventually
from tests.hub.mock_hub import COMMIT, MockHub

FIRST, SECOND = (f"model-0000{each}-of-00002.safetensors" for each in (1, 2))
LOADED = {
    "config.json": b"{}",
    "model.safetensors.index.json": json.dumps({"weight_map": {"a": FIRST, "b": SECOND}}).encode(),
    FIRST: b"1" * 2**20,
    SECOND: b"2" * 2**21,
    "1_Pooling/config.json": b"{ }",
}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with MockHub("org/tiny", LOADED | {"pytorch_model.bin": b"old"}).serving() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_TOKEN", "hf_mine")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        hub.tokens = {"hf_mine": True, "hf_other": False}
        yield hub


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "org--tiny" / COMMIT


def arguments(cache, revision=COMMIT, model="org/tiny"):
    flags = {"cache": cache, "model": model, "revision": revision, "report": cache / "report"}
    return [f"--{flag}={value}" for flag, value in flags.items()]


def start(cache):
    command = [sys.executable, "-m", "stowage.hub.download", *arguments(cache)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def content(folder):
    files = (each for each in folder.rglob("*") if each.is_file() and each.name[0] != ".")
    return {str(each.relative_to(folder)): each.read_bytes() for each in files}


def test_it_fetches_what_engines_load_and_never_again(hub, tmp_path, copy, capsys):
    assert main(arguments(tmp_path)) == 0
    assert content(copy) == LOADED
    total = sum(map(len, LOADED.values()))
    last = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert last == {"doneBytes": total, "totalBytes": total}
    assert all(COMMIT in path for path, _ in hub.requests if "org/tiny" in path)
    hub.requests.clear()
    assert main(arguments(tmp_path)) == 0
    assert hub.requests == []


def test_a_branch_shares_its_commits_copy_and_stays_there(hub, tmp_path, copy):
    assert main(arguments(tmp_path)) == main(arguments(tmp_path, "main")) == 0
    assert hub.sent.count(SECOND) == 1
    hub.commit = "f" * 40
    assert main(arguments(tmp_path, "main")) == 0
    assert copy.with_name("main").resolve() == copy


def test_a_download_killed_halfway_is_no_copy_and_the_next_finishes_it(hub, tmp_path, copy):
    hub.stalls = SECOND
    with start(tmp_path) as killed:
        try:
            assert hub.halfway.wait(120)
            eventually(lambda: list(copy.parent.glob(f".*.partial/{FIRST}")))
        finally:
            killed.kill()
    assert not copy.exists()
    hub.stalls = None
    assert main(arguments(tmp_path)) == 0
    assert content(copy) == LOADED
    assert hub.sent.count(FIRST) == 1


def test_two_downloads_of_one_copy_take_turns(hub, tmp_path, copy):
    hub.stalls = SECOND
    with start(tmp_path) as first:
        try:
            assert hub.halfway.wait(120)
            with start(tmp_path) as second:
                lock = copy.with_name(f".{COMMIT}.lock")
                opened = psutil.Process(second.pid).open_files
                try:
                    eventually(lambda: any(lock.samefile(each.path) for each in opened()), 120)
                finally:
                    hub.resume.set()
                assert (first.wait(), second.wait(), second.stdout.read()) == (0, 0, "")
        finally:
            first.kill()
    assert content(copy) == LOADED
    assert hub.sent.count(SECOND) == 1


def test_a_damaged_copy_is_mended(hub, tmp_path, copy):
    main(arguments(tmp_path))
    (copy / FIRST).write_bytes(b"cut")
    assert main(arguments(tmp_path)) == 0
    assert content(copy) == LOADED
    assert (hub.sent.count(FIRST), hub.sent.count(SECOND)) == (2, 1)


@pytest.mark.parametrize("text", ["", "[]", '{"config.json/a": 1}'])
def test_a_damaged_list_of_files_is_written_anew(hub, tmp_path, copy, text):
    main(arguments(tmp_path))
    sizes = copy / ".stowage-files.json"
    before = sizes.read_text()
    sizes.write_text(text)
    assert main(arguments(tmp_path)) == 0
    assert (content(copy), sizes.read_text()) == (LOADED, before)


def test_a_file_with_the_wrong_checksum_makes_no_copy(hub, tmp_path, copy):
    hub.stated = {FIRST: b"3" * 2**20}
    assert main(arguments(tmp_path)) == DownloadExit.HUB_UNAVAILABLE
    assert "checksum" in (tmp_path / "report").read_text()
    assert not copy.exists()


@pytest.mark.parametrize(
    ("token", "given", "code", "words"),
    [
        (None, {}, DownloadExit.GATED, "is gated. Request access on its hub page and set HF_TOKEN"),
        ("hf_other", {}, DownloadExit.GATED, "with the token's account"),
        ("hf_wrong", {}, DownloadExit.BAD_TOKEN, "does not accept the token"),
        ("hf_wröng", {}, DownloadExit.BAD_TOKEN, "does not accept the token"),
        ("hf_mine", {"model": "org/other"}, DownloadExit.NOT_FOUND, "Check model.id"),
        ("hf_mine", {"revision": "v9"}, DownloadExit.NOT_FOUND, "Check model.revision"),
    ],
)
def test_each_refusal_has_its_own_message(hub, tmp_path, monkeypatch, token, given, code, words):
    hub.gated = True
    monkeypatch.setattr("stowage.hub.download.get_token", lambda: token)
    assert main(arguments(tmp_path, **given)) == code
    report = (tmp_path / "report").read_text()
    assert words in report
    assert "hf_" not in report


def test_a_token_with_a_newline_opens_a_gated_model(hub, tmp_path, monkeypatch):
    hub.gated = True
    monkeypatch.setenv("HF_TOKEN", "hf_mine\n")
    assert main(arguments(tmp_path)) == 0


def test_a_disk_that_is_too_small_is_not_filled(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=2**30, free=2**20))
    assert main(arguments(tmp_path)) == DownloadExit.DISK_FULL
    assert "disk is full: the model needs 0.00293 GiB more" in (tmp_path / "report").read_text()
    assert FIRST not in hub.sent


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (OSError(errno.ENOSPC, "full"), DownloadExit.DISK_FULL),
        (OSError(errno.EDQUOT, "quota"), DownloadExit.DISK_FULL),
        (RuntimeError("IO Error: No space left on device (os error 28)"), DownloadExit.DISK_FULL),
        (OSError(errno.EROFS, "read-only", "/cache"), DownloadExit.NOT_WRITABLE),
        (ConnectionError("https://user:secret@proxy"), DownloadExit.HUB_UNAVAILABLE),
    ],
)
def test_an_error_on_the_way_is_told_by_its_cause(error, code):
    wrapped = ValueError("wrapped")
    wrapped.__cause__ = error
    failure = explained(wrapped, "org/tiny", has_token=False)
    assert failure.code == code
    assert "secret" not in str(failure)
