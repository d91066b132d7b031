import json

import pytest

from stowage.errors import InputError
from stowage.files.inputs import read_inputs
from tests.builders import bento, manifest

CLEAN = """\
apiVersion: stowage.dev/v1alpha1
kind: Bento
metadata: {name: model}
spec:
  resources:
    gpu: 2
"""


def read(tmp_path, content):
    path = tmp_path / "bento.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_inputs([path]).bentos


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("2", '"2"'),
        CLEAN.replace(": ", ":\xa0", 3).replace("  ", "\xa0 "),
        CLEAN + "    cpu: null\n",
        f"---\n---\n{CLEAN}---\napiVersion: v1\nkind: Secret\n---\n",
        json.dumps({"kind": "List", "items": [manifest(resources={"gpu": 2})]}, indent="\t"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert read(tmp_path, content) == [bento(resources={"gpu": 2})]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("gpu", "gpus"), r"yaml:6: spec.resources.gpus: .*did you mean gpu\?"),
        (CLEAN.replace("2", "-1"), "yaml:6: spec.resources.gpu: expected a whole number >= 0"),
        (CLEAN + "    gpuType: nvidia-l44\n", "yaml:7: .*nvidia-l4"),
        (CLEAN + "    gpu: 4\n", "yaml:7: gpu is also set on line 6"),
        (CLEAN.replace("model", "My_Model"), "metadata.name"),
        (CLEAN.replace("v1alpha1", "v1"), "apiVersion: expected stowage.dev/v1alpha1"),
        (f"{CLEAN}---\n{CLEAN}", "also in"),
        (CLEAN + "  - oops", "yaml:7: not valid YAML"),
        ("", "holds no Bento"),
        (f"{CLEAN}# caf\xe9".encode("cp1252"), "yaml:7: byte 6 .* save the file as UTF-8"),
        ("a: &a [*a]", "aliases"),
        ("[" * 100_000, "nest"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_names_its_fault(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, content)
