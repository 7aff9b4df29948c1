"""Finds what the mirror host already has, which a bundle therefore need not bring."""

from __future__ import annotations

from typing import TypedDict

from .._problems import Failure
from .._system.host import platform_name
from .._system.reference import parse_reference
from .._types import Donor, MirrorImage, Problem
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
    obstacle: Problem | None  # why the registry could not be asked


def _present(target: Target, images: list[MirrorImage], donors: list[Donor]) -> list[str]:
    present = []
    for image in images:
        path = parse_reference(image["name"]).mirror_path
        if not target.damaged([image["config"], *image["layers"]]) and target.look_for(path, image["digest"]).present:
            present.append(f"{path}@{image['digest']}")
    for donor in donors:
        if target.look_for(donor["path"], donor["digest"]).present:
            present.append(f"{donor['path']}@{donor['digest']}")
    return present


def contents(params: ContentsParams) -> RegistryContents:
    site = read_endpoint(params["registry"], "registry")
    target, present, obstacle = find_target(site), [], None
    if target and skopeo.is_installed():
        try:
            present = _present(target, params["images"], params["donors"])
        except Failure as failure:  # The registry is stopped, or rejects the login: a bundle then brings everything.
            obstacle = failure.problem
    needs_image = not site and program.needs_image(params["image"])
    return {"present": present, "needs_image": needs_image, "platform": platform_name(), "obstacle": obstacle}
