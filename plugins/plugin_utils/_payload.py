"""The files that are sent to nodes."""

from __future__ import annotations

from ._settings import ROOT


def container_files() -> dict[str, str]:
    """What runs inside the container."""
    return {path.name: path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("roles/pytorch/files/*.py"))}
