import pytest

from stowage.placement.request.images import image_vendor
from tests.builders import H100, LLAMA_8B, decision, state
from tests.launch.frameworks.recipes import template

MI300X = {"name": "mi300x", "gpu": "AMD Instinct MI300X", "gpus": 8, "memory": "1800Gi"}
CUDA, ROCM = "lmsysorg/sglang:latest", "rocm/pytorch:latest"
WORK = [
    {"model": LLAMA_8B, "serving": {}},
    {"model": LLAMA_8B, "training": {}},
    {"resources": {"gpu": 1}},
]


@pytest.mark.parametrize(
    ("image", "vendor"),
    [
        ("vllm/vllm-openai", "nvidia"),
        ("mirror.test:5000/hub/vllm/vllm-openai:v1@sha256:cu12", "nvidia"),
        ("mirror.test/nvidia/pytorch:25.01-py3", "nvidia"),
        ("mirror.test/nim/acme/model:1", "nvidia"),
        ("acme/trainer:2.4-cuda12.4-runtime", "nvidia"),
        ("acme/trainer:v3-cu128", "nvidia"),
        ("tensorflow/tensorflow:2.18.0-gpu", "nvidia"),
        ("vllm/vllm-openai-rocm:v1", "amd"),
        ("lmsysorg/sglang:v0.5-rocm700-mi30x", "amd"),
        ("mirror.test/rocm/vllm", "amd"),
        ("huggingface/text-generation-inference:3-rocm", "amd"),
        ("tensorflow/tensorflow:2.18.0", None),
        ("lmsysorg/sglang:v0.5-xeon", None),
        ("acme/both:cuda12-rocm6", None),
        ("rocm.test/barracuda:cute", None),
        ("", None),
    ],
)
def test_vendor(image, vendor):
    assert image_vendor(image) == vendor


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize(("image", "own", "other"), [(CUDA, H100, MI300X), (ROCM, MI300X, H100)])
def test_an_image_keeps_to_its_vendor(work, image, own, other):
    spec = {**work, "template": template(image=image)}
    assert decision(state(other, own), **spec).pool.vendor == image_vendor(image)
    assert f"image {image} cannot use" in decision(state(other), **spec).message


def test_an_unknown_image_goes_anywhere():
    placed = decision(state(MI300X), resources={"gpu": 1}, template=template(image="acme/app"))
    assert not placed.setup.warnings


@pytest.mark.parametrize(
    ("image", "gpus", "warns"),
    [
        ("vllm/vllm-openai-cpu:v0.35.0", 1, True),
        ("vllm/vllm-tpu", 1, True),
        ("acme/app:cu128-cpu-offload", 1, False),
        ("vllm/vllm-tpu", 0, False),
        ("cpu.example.com/cpu/app:vulkan", 1, False),
    ],
)
def test_an_image_for_other_hardware_gets_its_gpus_with_a_warning(image, gpus, warns):
    placed = decision(state(H100), resources={"gpu": gpus}, template=template(image=image))
    assert any(f"{image} seems built for" in each for each in placed.setup.warnings) is warns


def test_a_named_card_wins_with_a_warning():
    resources = {"gpu": 1, "gpuModels": ["AMD Instinct MI300X"]}
    placed = decision(state(MI300X, H100), resources=resources, template=template(image=CUDA))
    assert placed.pool.vendor == "amd"
    assert any(f"CUDA image {CUDA}" in each for each in placed.setup.warnings)


def test_an_image_asks_for_no_gpu():
    assert not decision(state(MI300X), template=template(image=CUDA)).setup.shape.gpus
