"""Reads image indexes, manifests and configs."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import TypedDict

from .._problems import Failure
from .._system.fileio import fingerprint
from .._system.reference import DIGEST
from .._types import Blob

# Only these reach the lock file, since a private image's other variables may hold secrets.
KEPT_VARIABLES = re.compile(
    r"(NV|NVIDIA|CUDA|CUDNN|NCCL|ROCM|HIP|HSA|HABANA|TORCH|PYTORCH|PYTHON)_\w*(VERSION|ARCH|ARCH_LIST|REQUIRE_CUDA)|NVIDIA_REQUIRE_CUDA"
)


class _Platform(TypedDict, total=False):
    os: str
    architecture: str


class _Descriptor(Blob, total=False):
    mediaType: str
    platform: _Platform


class _ManifestDocument(TypedDict, total=False):
    manifests: list[_Descriptor]
    config: _Descriptor
    layers: list[_Descriptor]


class _RunSettings(TypedDict, total=False):
    Env: list[str] | None


class _ConfigDocument(_Platform, total=False):
    created: str
    config: _RunSettings | None


@dataclass(frozen=True)
class Child:
    """An entry of an index."""

    digest: str
    platform: str | None  # None if the index does not say


@dataclass(frozen=True)
class Index:
    children: list[Child]


@dataclass(frozen=True)
class Manifest:
    config: Blob
    layers: list[Blob]


@dataclass(frozen=True)
class Config:
    platform: str | None
    created: str | None
    env: dict[str, str]


def digest_of(text: str) -> str:
    return f"sha256:{fingerprint(text)}"


def platform_of(where: _Platform) -> str | None:
    """Return linux/ARCH, or None for attestations (unknown/unknown), other systems, and entries that do not say."""
    return f"linux/{where['architecture']}" if where.get("os") == "linux" and where.get("architecture") else None


def _blob(descriptor: _Descriptor) -> Blob:
    if not re.fullmatch(DIGEST, descriptor["digest"]):
        raise ValueError(f"unsupported digest {descriptor['digest']!r}")
    return {"digest": descriptor["digest"], "size": int(descriptor["size"])}


def _index(entries: list[_Descriptor]) -> Index:
    """Keep the entries that are for Linux, and those that do not say."""
    children = []
    for entry in entries:
        where = entry.get("platform") or {}
        if not where or platform_of(where):
            children.append(Child(_blob(entry)["digest"], platform_of(where)))
    return Index(children)


def parse_manifest(text: str, name: str) -> Index | Manifest:
    """Read what a registry returned for a tag or a digest. name is for errors."""
    try:
        document: _ManifestDocument = json.loads(text)
        if "manifests" in document:
            return _index(document["manifests"])
        if not re.search(r"(image\.config|container\.image)\.v1|octet-stream", document["config"]["mediaType"]):
            raise ValueError(f"it is a {document['config']['mediaType']}")
        return Manifest(_blob(document["config"]), [_blob(layer) for layer in document["layers"]])
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise Failure("image_unsupported", f"{name} has no Docker schema 2 or OCI image manifest ({error})") from error


def parse_config(text: str, name: str) -> Config:
    """Read an image's config. name is for errors."""
    try:
        document: _ConfigDocument = json.loads(text)
        settings = document.get("config") or {}
        pairs = (entry.partition("=") for entry in settings.get("Env") or [])
        env = {key: value for key, _equals, value in pairs if KEPT_VARIABLES.fullmatch(key)}
        return Config(platform_of(document), document.get("created"), env)
    except (ValueError, TypeError, AttributeError) as error:
        raise Failure("image_unsupported", f"The config of {name} cannot be read ({error})") from error
