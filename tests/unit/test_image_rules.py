"""How an image's CUDA version is read, and which cards and drivers it is accepted for."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import hardware

from plugins.module_utils._registry import oci
from plugins.module_utils._vendors import nvidia_cuda
from unit.builders import codes, entry, facts, plan

NGC_13 = {"CUDA_VERSION": "13.1.0.036", "NVIDIA_REQUIRE_CUDA": "cuda>=9.0", "NVIDIA_PYTORCH_VERSION": "25.12"}
SPELLINGS = ["{}.{}", "{}.{}.1", "{}.{}.2.001", "cu{}{}", "CU{}{}", "{}{}", "{}-{}", "{}_{}", "cuda{}.{}", "cuda-{}-{}", "v{}.{}", "{}0{}0"]
MAJORS, MINORS = st.integers(10, 19), st.integers(0, 9)


def verdict(tree, model, driver, name, env):
    hardware.nvidia(tree, model=model, driver=driver, hook=True)
    return codes(plan(facts(tree), {name: entry(name, env)}, images={"nvidia": name}).problems)


@pytest.mark.parametrize(
    ("file", "model", "driver", "expected"),
    [("ngc-cuda13.json", "h100", "570.86.15", ["forward_compatibility"]), ("site-cu118.json", "a100", "580.65.06", [])],
)
def test_each_reported_image_gets_its_answer(tree, captures, file, model, driver, expected):
    env = oci.parse_config((captures.parent / "cases/images" / file).read_text(), file).env
    assert verdict(tree, model, driver, "docker.io/site/torch:1", env) == expected


@pytest.mark.parametrize(
    ("model", "driver", "tag", "env", "expected"),
    [
        ("h100", "550.54.15", "1", NGC_13, ["forward_compatibility"]),
        ("h100", "545.23.08", "1", NGC_13, ["driver_too_old"]),
        ("a100", "535.104.05", "1", {"CUDA_VERSION": "cu121"}, []),
        ("a100", "470.256.02", "1", {"CUDA_VERSION": "cu121"}, ["driver_too_old"]),
        ("a100", "580.65.06", "1", {"CUDA_VERSION": "11.7.1", "NVIDIA_REQUIRE_CUDA": "cuda>=11.7 brand=tesla,driver<471"}, []),
        ("b200", "580.65.06", "1", {"CUDA_VERSION": "124"}, ["arch_unsupported"]),
        ("v100", "580.65.06", "2.9-cu130", {}, ["arch_unsupported"]),
        ("a100", "580.65.06", "1", {"CUDA_VERSION": "11"}, []),  # An unknown minor version is not too old.
        ("b200", "580.65.06", "1", {"CUDA_VERSION": "cu12"}, []),
        ("h100", "580.65.06", "1", {"CUDA_VERSION": "cpu"}, ["compatibility_unknown"]),
    ],
)
def test_a_sites_own_image(tree, model, driver, tag, env, expected):
    assert verdict(tree, model, driver, f"docker.io/site/torch:{tag}", env) == expected


@pytest.mark.parametrize(
    ("name", "env", "capability", "fits"),
    [
        ("docker.io/pytorch/pytorch:2.13.0-cuda12.6-cudnn9-runtime", {}, "6.0", True),
        ("docker.io/pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime", {}, "7.0", False),
        ("docker.io/pytorch/pytorch:2.8.0-cuda12.9-cudnn9-runtime", {}, "7.0", True),
        ("docker.io/pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime", {}, "7.0", True),
        ("docker.io/pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime", {}, "6.1", False),
        ("ghcr.io/pytorch/pytorch:2.11.0-cuda12.8-cudnn9-devel", {"CUDA_VERSION": "12.8.1"}, "7.0", False),
        ("ghcr.io/pytorch/pytorch:2.11.0-cuda12.8-cudnn9-devel", {"CUDA_VERSION": "12.8.1"}, "7.5", True),
        ("harbor.example/cache/pytorch/pytorch:ours", {"CUDA_VERSION": "12.8.1", "PYTORCH_VERSION": "2.11.0"}, "7.0", False),
        ("docker.io/pytorch/pytorch:ours", {"CUDA_VERSION": "12.8.1"}, "7.0", True),
        ("docker.io/site/pytorch:2.11.0-cuda12.8", {"PYTORCH_VERSION": "2.11.0"}, "6.0", True),  # Its torch may be its own.
    ],
)
def test_pytorchs_own_images_drop_old_cards_as_its_wheels_do(name, env, capability, fits):
    found = nvidia_cuda.judge_gpu({"model": "A card", "arch": capability}, {"name": name, "env": env})
    assert codes(found) == ([] if fits else ["arch_unsupported"])


@given(MAJORS, MINORS, st.sampled_from(SPELLINGS))
def test_every_spelling_of_a_version_is_read(major, minor, spelling):
    assert nvidia_cuda.image_cuda({"name": "a/b:1", "env": {"CUDA_VERSION": spelling.format(major, minor)}}) == (major, minor)


@given(
    MAJORS,
    MINORS,
    st.sampled_from(["", "2.2.1-", "py310_", "cudnn9-", "torch2.1"]),
    st.sampled_from(["cuda{}.{}", "cuda-{}.{}.1", "cu{}{}", "cuda{}{}", "cuda{}-{}", "CUDA_{}_{}"]),
    st.sampled_from(["", "-cudnn8-runtime", "-20240101", "_ubuntu22.04", "-2.1.0"]),
)
def test_every_spelling_in_a_tag_is_read(major, minor, before, spelling, after):
    name = f"cuda9.example/cu100/torch:{before}{spelling.format(major, minor)}{after}"
    assert nvidia_cuda.image_cuda({"name": name, "env": {"CUDA_VERSION": "${CUDA}"}}) == (major, minor)


@pytest.mark.parametrize("tag", ["latest", "cudnn9", "cuda-20240101", "pycuda-2024.1", "ecu118", "cuda", "2.13.0"])
def test_other_numbers_in_a_tag_are_no_cuda_version(tag):
    assert nvidia_cuda.image_cuda({"name": f"a/b:{tag}", "env": {}}) == ()


@given(st.text() | st.text("cuda0123456789.-_"))
def test_no_text_gives_a_version_of_three_digits(text):
    version = nvidia_cuda.image_cuda({"name": text, "env": {"CUDA_VERSION": text}})
    assert len(version) <= 2
    assert all(part < 100 for part in version)
