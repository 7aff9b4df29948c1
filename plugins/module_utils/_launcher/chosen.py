"""The build that one start of pytorch-run is for."""

from __future__ import annotations

from typing import NamedTuple

from .._types import Deployment


class Chosen(NamedTuple):
    deployment: Deployment
    name: str | None  # in pytorch_versions
    release_folder: str | None  # <hub>/releases/<name>, if it comes from there and not from the node's own state
