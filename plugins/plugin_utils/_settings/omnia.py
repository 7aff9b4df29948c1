"""Reads an Omnia input/ folder as it stands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict, Union

import yaml

from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from ...module_utils._system.reference import parse_address, parse_reference
from ...module_utils._vendors.known import VENDORS

MAX_BYTES = 1_000_000
PACKAGE_TYPES = ("image", "deb", "rpm", "tarball", "pip_module", "git", "manifest", "shell", "iso")

# What people wrote into Omnia's files. Nothing can be done with it until its type has been checked.
Parsed = Union[None, bool, int, float, str, list["Parsed"], dict[str, "Parsed"]]
Section = dict[str, Parsed]


class UserRegistry(TypedDict):
    """An entry of user_registry, with the keys of an entry of pytorch_upstreams."""

    address: str
    ca_file: str | None


@dataclass(frozen=True)
class OmniaFiles:
    """What Omnia's files say about PyTorch."""

    images: dict[str, list[str]]  # vendor -> names
    vendors: list[str]  # those that Omnia is set to mirror
    registries: list[UserRegistry]  # to look in before any upstream


@dataclass(frozen=True)
class OmniaProxy:
    """The proxy in site_config.yml. Its URL may hold a login."""

    url: str = field(default="", repr=False)
    bypass: tuple[str, ...] = ()


def _stripped(value: Parsed) -> Parsed:
    """Remove stray spaces from every key and string."""
    if isinstance(value, dict):
        return _stripped_section(value)
    if isinstance(value, list):
        return [_stripped(item) for item in value]
    return value.strip() if isinstance(value, str) else value


def _stripped_section(section: Section) -> Section:
    return {str(key).strip(): _stripped(item) for key, item in section.items()}


def _read_json(path: Path) -> Section:
    return _stripped_section(fileio.read_json(path, MAX_BYTES))


def _read_yaml(path: Path) -> Parsed:
    try:
        return _stripped(yaml.safe_load(fileio.read_limited(path, MAX_BYTES))) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else 1
        reason = getattr(error, "problem", error)
        raise Failure("bad_file", f"{path}, line {line}: not valid YAML ({reason})") from error


def _bad(path: Path, near: Parsed, why: str) -> Failure:
    """Return the failure for a mistake in a file. It points at the first line that has the text near."""
    message = f"{path}, line {fileio.line_of(path, str(near))}: {why}"
    return Failure("bad_file", message, "Correct the file, or unset pytorch_omnia_input.")


def _entries(path: Path, section: Parsed, key: str) -> list[Section]:
    """Return the list of dictionaries that a section has under key. One that is left out is empty."""
    listed = (section.get(key) or []) if isinstance(section, dict) else None
    if isinstance(listed, list):
        entries = [entry for entry in listed if isinstance(entry, dict)]
        if len(entries) == len(listed):
            return entries
    raise _bad(path, key, f"{key} must be a list of dictionaries")


def _image_name(entry: Section) -> str:
    """Return the full name of the image that an entry of pytorch.json lists."""
    name, tag, digest = entry.get("package"), entry.get("tag"), entry.get("digest")
    if not isinstance(name, str) or not isinstance(tag or digest, str):
        raise Failure("bad_file", "an image needs a package, and a tag or digest in quotes")
    if tag:
        name += f":{tag}"
    if digest:
        name += f"@sha256:{str(digest).removeprefix('sha256:')}"
    return str(parse_reference(name))


def _section_images(path: Path, title: str, section: Parsed) -> list[str]:
    """Return the images in one vendor's section of pytorch.json."""
    names = []
    for entry in _entries(path, section, "cluster"):
        kind = entry.get("type")
        if kind not in PACKAGE_TYPES:
            raise _bad(path, entry.get("package", title), f"an entry of {title} has the unknown type {kind!r}")
        if kind == "image":
            try:
                names.append(_image_name(entry))
            except Failure as failure:
                raise _bad(path, entry.get("package") or title, str(failure)) from failure
    return names


def _read_images(path: Path) -> dict[str, list[str]]:
    """Read pytorch.json: vendor -> the names of its images."""
    images: dict[str, list[str]] = {}
    for title, section in _read_json(path).items():
        if title == "pytorch":
            continue
        vendor = title.removeprefix("pytorch_")
        if vendor not in VENDORS:
            raise _bad(path, title, f"{title!r} is not pytorch_ and one of {', '.join(VENDORS)}")
        for name in _section_images(path, title, section):
            images.setdefault(vendor, []).append(name)
    if not images:
        raise _bad(path, "", "there is no image in it")
    return images


def _read_registries(path: Path) -> list[UserRegistry]:
    """Read local_repo_config.yml. As in Omnia, a registry without a certificate is used without checking TLS."""
    if not path.exists():
        return []
    registries: list[UserRegistry] = []
    for entry in _entries(path, _read_yaml(path), "user_registry"):
        try:
            host = parse_address(entry.get("host"), "the host of a user_registry").locate("")
        except Failure as failure:
            raise _bad(path, entry.get("host") or "user_registry", str(failure)) from failure
        if entry.get("cert_path"):
            registries.append({"address": host, "ca_file": str(entry["cert_path"])})
        else:
            registries.append({"address": f"http://{host}", "ca_file": None})
    return registries


def read_proxy(folder: Path, checked: Callable[[str], str]) -> OmniaProxy:
    """Read site_config.yml, which Omnia has since 1.7. checked returns a URL in its final form, or raises a Failure."""
    path = folder / "site_config.yml"
    entries = _entries(path, _read_yaml(path), "proxy") if path.exists() else []
    if not entries:
        return OmniaProxy()
    entry = entries[0]  # Omnia reads no other.
    key = "https_proxy" if entry.get("https_proxy") else "http_proxy"
    given, bypass = entry.get(key), entry.get("no_proxy") or ""
    if not given:
        return OmniaProxy()
    try:
        url = checked(str(given))
    except Failure:
        # The message leaves the value out, since it may hold a password.
        raise _bad(path, given, f"{key} must be a URL such as http://proxy:3128") from None
    hosts = bypass if isinstance(bypass, list) else str(bypass).replace(",", " ").split()
    return OmniaProxy(url, tuple(map(str, hosts)))


def _required_text(path: Path, section: Section, key: str) -> str:
    value = section.get(key)
    if not isinstance(value, str) or not value:
        raise _bad(path, key, f"{key} must be given, in quotes")
    return value


def read(folder: Path) -> OmniaFiles:
    """Read the files that concern PyTorch. A mistake in one fails with its path and line."""
    path = folder / "software_config.json"
    software = _read_json(path)
    os_type = _required_text(path, software, "cluster_os_type")
    os_version = _required_text(path, software, "cluster_os_version")
    listing = folder / "config" / os_type.lower() / os_version / "pytorch.json"
    if not listing.exists():
        raise _bad(path, "cluster_os_type", f"this OS and version call for {listing}, which does not exist")

    images = _read_images(listing)
    vendors = [str(entry.get("name")).removeprefix("pytorch_") for entry in _entries(path, software, "pytorch")]
    for vendor in vendors:
        if vendor not in images:
            raise _bad(path, vendor, f"pytorch.json has no image for pytorch_{vendor}")
    return OmniaFiles(images, sorted(vendors or images), _read_registries(folder / "local_repo_config.yml"))
