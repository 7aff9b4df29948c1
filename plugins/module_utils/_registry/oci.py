"""Reads image indexes, manifests and configs."""

from __future__ import annotations

import json
import re

from .._problems import Failure
from .._system.fileio import fingerprint
from .._system.numbers import Record
from .._system.reference import DIGEST

# Only these reach the lock file, since a private image's other variables may hold secrets.
KEPT_VARIABLES = re.compile(
    r"(NV|NVIDIA|CUDA|CUDNN|NCCL|ROCM|HIP|HSA|HABANA|TORCH|PYTORCH|PYTHON)_\w*(VERSION|ARCH|ARCH_LIST|REQUIRE_CUDA)|NVIDIA_REQUIRE_CUDA"
)


def digest_of(text: str) -> str:
    return f"sha256:{fingerprint(text)}"


def platform_of(where: Record) -> str | None:
    """None for attestations (unknown/unknown), other systems, and entries that do not say."""
    return f"linux/{where['architecture']}" if where.get("os") == "linux" and where.get("architecture") else None


def _blob(descriptor: Record) -> Record:
    if not re.fullmatch(DIGEST, descriptor["digest"]):
        raise ValueError(f"unsupported digest {descriptor['digest']!r}")
    return {"digest": descriptor["digest"], "size": int(descriptor["size"])}


def parse_manifest(text: str, name: str) -> Record:
    """{"children": [{digest, platform}]} for an index; {"config": blob, "layers": [blob]} for an image."""
    try:
        document = json.loads(text)
        if "manifests" in document:
            entries = [entry for entry in document["manifests"] if not entry.get("platform") or platform_of(entry["platform"])]
            return {"children": [{"digest": _blob(e)["digest"], "platform": platform_of(e.get("platform") or {})} for e in entries]}
        if not re.search(r"(image\.config|container\.image)\.v1|octet-stream", document["config"]["mediaType"]):
            raise ValueError(f"it is a {document['config']['mediaType']}")
        return {"config": _blob(document["config"]), "layers": [_blob(layer) for layer in document["layers"]]}
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise Failure("image_unsupported", f"{name} has no Docker schema 2 or OCI image manifest ({error})") from error


def parse_config(text: str, name: str) -> Record:
    try:
        document = json.loads(text)
        pairs = (entry.partition("=") for entry in (document.get("config") or {}).get("Env") or [])
        env = {key: value for key, _equals, value in pairs if KEPT_VARIABLES.fullmatch(key)}
        return {"platform": platform_of(document), "created": document.get("created"), "env": env}
    except (ValueError, TypeError, AttributeError) as error:
        raise Failure("image_unsupported", f"The config of {name} cannot be read ({error})") from error
