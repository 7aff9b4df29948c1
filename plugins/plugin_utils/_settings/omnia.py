"""Reads an Omnia input/ folder as it stands."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from ...module_utils._system.numbers import Record
from ...module_utils._system.reference import parse_address, parse_reference
from ...module_utils._vendors.known import VENDORS

MAX_BYTES = 1_000_000


def _tidy(value: Any) -> Any:
    """Without stray spaces."""
    if isinstance(value, dict):
        return {_tidy(key): _tidy(item) for key, item in value.items()}
    return [_tidy(item) for item in value] if isinstance(value, list) else value.strip() if isinstance(value, str) else value


def _bad(path: Path, near: object, why: str) -> Failure:
    return Failure("bad_file", f"{path}, line {fileio.line_of(path, str(near))}: {why}", "Correct the file, or unset pytorch_omnia_input.")


def _entries(path: Path, owner: Any, key: str) -> list[Record]:
    listed = (owner.get(key) or []) if isinstance(owner, dict) else None
    if not isinstance(listed, list) or not all(isinstance(entry, dict) for entry in listed):
        raise _bad(path, key, f"{key} must be a list of dictionaries")
    return listed


def _images(path: Path) -> dict[str, list[str]]:
    images: dict[str, list[str]] = {}
    for section, content in _tidy(fileio.read_json(path, MAX_BYTES)).items():
        vendor = section.removeprefix("pytorch_")
        if section != "pytorch" and vendor not in VENDORS:
            raise _bad(path, section, f"{section!r} is not pytorch_ and one of {', '.join(VENDORS)}")
        for entry in _entries(path, content, "cluster") if section != "pytorch" else []:
            if entry.get("type") not in ("image", "deb", "rpm", "tarball", "pip_module", "git", "manifest", "shell", "iso"):
                raise _bad(path, entry.get("package", section), f"an entry of {section} has the unknown type {entry.get('type')!r}")
            if entry["type"] != "image":
                continue
            tag, digest = entry.get("tag"), entry.get("digest")
            try:
                if not isinstance(entry.get("package"), str) or not isinstance(tag or digest, str):
                    raise Failure("bad_file", "an image needs a package, and a tag or digest in quotes")
                name = entry["package"] + (f":{tag}" if tag else "") + (f"@sha256:{str(digest).removeprefix('sha256:')}" if digest else "")
                images.setdefault(vendor, []).append(str(parse_reference(name)))
            except Failure as failure:
                raise _bad(path, entry.get("package") or section, str(failure)) from failure
    if not images:
        raise _bad(path, "", "there is no image in it")
    return images


def _registries(path: Path) -> list[Record]:
    """As in Omnia, one without a certificate is used without checking TLS."""
    if not path.exists():
        return []
    try:
        document = _tidy(yaml.safe_load(fileio.read_limited(path, MAX_BYTES))) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise Failure(
            "bad_file", f"{path}, line {mark.line + 1 if mark else 1}: not valid YAML ({getattr(error, 'problem', error)})"
        ) from error
    registries = []
    for entry in _entries(path, document, "user_registry"):
        try:
            host = parse_address(entry.get("host"), "the host of a user_registry").locate("")
        except Failure as failure:
            raise _bad(path, entry.get("host") or "user_registry", str(failure)) from failure
        registries.append({"address": host if entry.get("cert_path") else f"http://{host}", "ca_file": entry.get("cert_path")})
    return registries


def read(folder: Path) -> Record:
    """{images: vendor -> names, vendors: those that Omnia is set to mirror, registries: to look in before any upstream}."""
    path = folder / "software_config.json"
    software = _tidy(fileio.read_json(path, MAX_BYTES))
    for key in ("cluster_os_type", "cluster_os_version"):
        if not isinstance(software.get(key), str) or not software[key]:
            raise _bad(path, key, f"{key} must be given, in quotes")
    listing = folder / "config" / software["cluster_os_type"].lower() / software["cluster_os_version"] / "pytorch.json"
    if not listing.exists():
        raise _bad(path, "cluster_os_type", f"this OS and version call for {listing}, which does not exist")
    images = _images(listing)
    vendors = [str(entry.get("name")).removeprefix("pytorch_") for entry in _entries(path, software, "pytorch")]
    for vendor in vendors:
        if vendor not in images:
            raise _bad(path, vendor, f"pytorch.json has no image for pytorch_{vendor}")
    return {"images": images, "vendors": sorted(vendors or images), "registries": _registries(folder / "local_repo_config.yml")}
