"""A node without accelerators."""

from __future__ import annotations

from .._types import Card, EngineFacts, LaunchSpec, Problem, Support
from .base import Packaging, Vendor, cpu_unit, new_spec


class Cpu(Vendor):
    name = "cpu"
    title = "CPU"
    packaging = Packaging("cpu", "cpu", size=3e9)  # measured with conda
    # Source: the Docker release matrix in pytorch/test-infra.
    images = (
        "docker.io/pytorch/pytorch:2.13.0-cuda12.6-cudnn9-runtime",  # PyTorch publishes no CPU image for x86_64
        "ghcr.io/pytorch/pytorch:2.13.0-runtime",  # aarch64
    )
    omnia_images = ("docker.io/pytorch/pytorch:latest",)

    def builds(self, cards: list[Card], driver_version: str | None, wheels: bool, torch: str = "") -> list[str]:
        return ["cpu"]

    def launch(
        self, cards: list[Card], support: Support, engine: EngineFacts, cpu_name: str, omnia_flags: bool
    ) -> tuple[LaunchSpec, list[Problem]]:
        return new_spec("cpu", [cpu_unit(cpu_name)]), []
