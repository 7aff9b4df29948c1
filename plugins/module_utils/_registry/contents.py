"""Finds what the mirror host already has, which a bundle therefore need not bring."""

from __future__ import annotations

import contextlib
from typing import TypedDict

from .._problems import Failure
from .._system.host import platform_name
from .._system.reference import parse_reference
from .._types import Donor, MirrorImage
from . import program, skopeo
from .endpoints import EndpointParams, read_endpoint
from .target import Target, find_target


class ContentsParams(TypedDict):
    images: list[MirrorImage]
    donors: list[Donor]
    registry: EndpointParams | None
    image: str


class RegistryContents(TypedDict):
    present: list[str]  # path@digest
    needs_image: bool  # whether the host could get Distribution only as an image
    platform: str


def _present(target: Target, images: list[MirrorImage], donors: list[Donor]) -> list[str]:
    present = []
    for image in images:
        path = parse_reference(image["name"]).mirror_path
        if not target.damaged([image["config"], *image["layers"]]) and target.has(path, image["digest"]):
            present.append(f"{path}@{image['digest']}")
    return present + [f"{donor['path']}@{donor['digest']}" for donor in donors if target.has(donor["path"], donor["digest"])]


def contents(params: ContentsParams) -> RegistryContents:
    site = read_endpoint(params["registry"], "registry")
    target, present = find_target(site), []
    if target and skopeo.is_installed():
        with contextlib.suppress(Failure):  # The registry is stopped: the bundle then brings everything.
            present = _present(target, params["images"], params["donors"])
    needs_image = not site and program.needs_image(params["image"])
    return {"present": present, "needs_image": needs_image, "platform": platform_name()}
