"""Turns names into digests and metadata. It moves kilobytes, and no layer."""

from __future__ import annotations

import re
from typing import TypedDict

from .._problems import Failure
from .._system.host import platform_name
from .._system.reference import Reference, parse_reference
from .._types import PlatformImage
from . import oci
from .skopeo import Skopeo, ask_in_turn, in_source, is_installed
from .sources import Source, SourceParams, sources_of


class InfoParams(SourceParams):
    name: str
    platforms: list[str] | None


class ImageInfo(TypedDict):
    name: str
    digest: str
    platforms: dict[str, PlatformImage]


def platforms_or_own(platforms: list[str] | None) -> list[str]:
    """Check the option platforms. If it is not set, return this host's own."""
    for platform in platforms or []:
        if not re.fullmatch(r"linux/[a-z0-9]+", platform):
            raise Failure("bad_setting", f"platforms holds {platform!r}", "Give a platform such as linux/amd64.")
    return [platform_name()] if platforms is None else list(dict.fromkeys(platforms))


def _describe(skopeo: Skopeo, source: Source, name: Reference, wanted: list[str]) -> ImageInfo:
    """Read an image from one source: the wanted platforms in full, and the digests of the others."""

    def fetch(version: str, *flags: str) -> str:
        with in_source(source, version) as place:
            return skopeo.raw(place, *flags)

    text = fetch(name.version)
    digest, top = oci.digest_of(text), oci.parse_manifest(text, str(name))
    children = top.children if isinstance(top, oci.Index) else [oci.Child(digest, None)]
    platforms: dict[str, PlatformImage] = {}
    for child in children:
        if child.platform in platforms:
            continue
        # Docker Hub counts every manifest that is read, so other platforms wait until a node needs them.
        if child.platform and child.platform not in wanted:
            platforms[child.platform] = {"digest": child.digest}
            continue
        manifest = top if child.digest == digest else oci.parse_manifest(fetch(child.digest), str(name))
        if isinstance(manifest, oci.Index):
            continue
        config = oci.parse_config(fetch(child.digest, "--config"), str(name))
        platform = child.platform or config.platform
        if platform and platform not in platforms:
            platforms[platform] = {
                "digest": child.digest,
                "config": manifest.config,
                "layers": manifest.layers,
                "created": config.created,
                "env": config.env,
            }
    if not platforms:
        raise Failure("image_unsupported", f"{name} holds no image for Linux")
    return {"name": str(name), "digest": digest, "platforms": platforms}


def resolve(name: Reference, platforms: list[str], params: SourceParams) -> ImageInfo:
    """Describe an image as the first source that has it does."""

    def describe(skopeo: Skopeo, source: Source) -> ImageInfo:
        info = _describe(skopeo, source, name, platforms)
        lacking = [platform for platform in platforms if platform not in info["platforms"]]
        if lacking and source.optional:  # Omnia keeps only the platform of its own host.
            raise Failure("wrong_platform", f"{source.endpoint['address']} lacks the image for {', '.join(lacking)}")
        return info

    return ask_in_turn(Skopeo(params["retries"]), sources_of(name, params), describe)


def image_info(params: InfoParams) -> ImageInfo:
    """Do the work of the module image_info."""
    name, platforms = parse_reference(params["name"]), platforms_or_own(params["platforms"])
    if not is_installed():
        raise Failure("skopeo_missing", f"Reading {name} needs skopeo, which is not installed")
    return resolve(name, platforms, params)
