"""The default images."""

from __future__ import annotations

from ...module_utils._system.numbers import Record
from ...module_utils._system.reference import parse_reference
from ...module_utils._vendors.known import VENDORS

GAUDI = "vault.habana.ai/gaudi-docker/{version}/{os}/habanalabs/pytorch-installer-{torch}:latest"
CATALOGS = {
    # Source: the "Setup PyTorch" page of Dell Omnia 1.7.
    "omnia": {
        "cpu": ["docker.io/pytorch/pytorch:latest"],
        "nvidia": ["nvcr.io/nvidia/pytorch:23.12-py3"],
        "amd": ["docker.io/rocm/pytorch:latest"],
        "gaudi": [GAUDI],
    },
    # Sources: PyTorch's Docker release matrix; NVIDIA's container release notes; tags in use in ROCm's own projects.
    "current": {
        "cpu": [
            "docker.io/pytorch/pytorch:2.13.0-cuda12.6-cudnn9-runtime",  # PyTorch publishes no CPU image for x86_64
            "ghcr.io/pytorch/pytorch:2.13.0-runtime",  # aarch64
        ],
        "nvidia": [
            "nvcr.io/nvidia/pytorch:25.12-py3",  # CUDA 13.1: driver 580, Turing to Blackwell
            "nvcr.io/nvidia/pytorch:25.03-py3",  # CUDA 12.8: driver 525, Turing to Blackwell
            "docker.io/pytorch/pytorch:2.13.0-cuda12.6-cudnn9-runtime",  # driver 525, Maxwell to Hopper
        ],
        "amd": [
            "docker.io/rocm/pytorch:rocm7.2.4_ubuntu24.04_py3.12_pytorch_release_2.10.0",
            "docker.io/rocm/pytorch:rocm6.3.2_ubuntu22.04_py3.10_pytorch_release_2.4.0",
        ],
        "gaudi": [GAUDI],
    },
}


def candidates(vendor: str, facts: Record, wishes: Record, fall_through: bool = True) -> list[str]:
    """Full names, best first. The admin's own list is never extended."""
    listed = wishes["images"].get(vendor) or CATALOGS[wishes["catalog"]][vendor] + (CATALOGS["current"][vendor] if fall_through else [])
    return list(dict.fromkeys(str(parse_reference(VENDORS[vendor].complete_name(name, facts))) for name in listed))
