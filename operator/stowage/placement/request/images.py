"""The vendor whose GPUs a container image was built for, guessed from its name."""

import re

BUILDS = {"nvidia": "CUDA", "amd": "ROCm"}

_MARKS = {
    "nvidia": re.compile(r"cuda\d*|cu\d{2,3}|cudnn\d*"),
    "amd": re.compile(r"rocm\d*|gfx\d{2,4}[a-z]?|mi[23]\d[\dx]x?"),
}
_WITHOUT_GPUS = frozenset(("cpu", "xeon", "xpu", "gaudi", "hpu", "tpu", "npu", "cann", "neuron"))
_OTHER_BUILDS = _WITHOUT_GPUS | {"intel", "vulkan"}
# These owners and repositories build for CUDA unless the tag says otherwise. Only the end of the
# path is compared, because a registry mirror adds a prefix.
_CUDA_OWNERS = ("nvidia", "nim")
_CUDA_REPOSITORIES = (
    *("/vllm-openai", "/lmsysorg/sglang", "/pytorch/pytorch", "/deepspeed/deepspeed"),
    *("/text-generation-inference", "/tritonserver", "/tensorrt-llm/release"),
    *("/openmmlab/lmdeploy", "/huggingface/transformers-pytorch-gpu"),
)
_CUDA_WITH_GPU_TAG = ("/tensorflow/tensorflow", "/rayproject/ray", "/rayproject/ray-ml")


def image_vendor(image: str) -> str | None:
    """None if the build is unknown, or is for several vendors."""
    *folders, last = image.partition("@")[0].lower().split("/")
    name, words = last.partition(":")[0], _words(image)
    if folders and ("." in folders[0] or ":" in folders[0]):
        del folders[0]
    owner, path = "".join(folders[-1:]), "/".join(["", *folders, name])
    if words & _OTHER_BUILDS:
        return None
    if marked := _marked(words):
        return marked[0] if len(marked) == 1 else None
    if owner == "rocm":
        return "amd"
    cuda = owner in _CUDA_OWNERS or folders[-2:-1] == ["nim"] or path.endswith(_CUDA_REPOSITORIES)
    return "nvidia" if cuda or ("gpu" in words and path.endswith(_CUDA_WITH_GPU_TAG)) else None


def other_hardware(image: str) -> str | None:
    """The word, such as cpu or tpu, by which the image seems built for neither vendor's GPUs."""
    words = _words(image)
    return None if _marked(words) else min(words & _WITHOUT_GPUS, default=None)


def _marked(words: set[str]) -> list[str]:
    return [vendor for vendor, mark in _MARKS.items() if any(map(mark.fullmatch, words))]


def _words(image: str) -> set[str]:
    """Those of the last part of its name, and of its tag."""
    return set(re.split(r"[-_.+:]", image.partition("@")[0].lower().rpartition("/")[2]))
