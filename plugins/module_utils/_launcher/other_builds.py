"""What --use can name besides a version: the previous build, one by its digest, and a SIF file of the user's own."""

from __future__ import annotations

import os
from pathlib import Path

from .._hub import lookup
from .._hub.records import Release
from .._node import state as node_state
from .._node.state import NodeState, build_of
from .._problems import Failure
from .._system import fileio
from .._system.host import short_name
from .._system.reference import short_digest
from .._types import DeployedImage, Deployment
from . import release
from .chosen import Chosen


def _on_node(state: NodeState) -> list[Chosen]:
    """Return the node's deployments, the active ones first."""
    versions = node_state.versions_in(state).items()
    active = [(name, version["active"]) for name, version in versions]
    previous = [(name, version["previous"]) for name, version in versions]
    return [Chosen(deployment, name or None, None) for name, deployment in (*active, *previous) if deployment]


def _in_hub(hub: Path, found: Release) -> Chosen:
    return Chosen(release.deployment(hub, found), found["version"], str(hub / "releases" / found["name"]))


def release_before(current: Release, releases: list[Release]) -> Release | None:
    """Return the last release of the same line that gave this host another build."""
    given = current["hosts"].get(short_name())
    earlier = [each for each in releases if lookup.line_of(each) == lookup.line_of(current) and each["serial"] < current["serial"]]
    return next((each for each in reversed(earlier) if not given or each["hosts"].get(short_name()) != given), None)


def previous(state: NodeState, hub: Path | None, loaded: Path | None) -> Chosen:
    """Return what the loaded module's version, or else the node's default, was before its last change."""
    if hub and loaded:
        found = release_before(release.read(loaded), lookup.releases(hub))
        if found:
            return _in_hub(hub, found)
    deployment = None if loaded else node_state.previous_default(state)
    if not deployment:
        raise Failure("not_deployed", "This host has no previous build", "pytorch-run --list shows those that it has.")
    return Chosen(deployment, state["default_version"], None)


def with_digest(start: str, state: NodeState, hub: Path | None) -> Chosen | None:
    """Return the build of this host whose digest starts so."""

    def matches(image: DeployedImage) -> bool:
        return build_of(image).startswith(f"sha256:{start}")

    having = [each for each in reversed(lookup.releases(hub)) if any(map(matches, each["builds"].values()))] if hub else []
    candidates = [*_on_node(state), *(_in_hub(hub, each) for each in having if hub)]
    found = [each for each in candidates if matches(each.deployment["image"])]
    digests = sorted({short_digest(build_of(each.deployment["image"])) for each in found})
    if len(digests) > 1:
        raise Failure("bad_setting", f"{start} is the start of {' and of '.join(digests)}", "Give more of the digest.")
    return found[0] if found else None


def from_file(path: str, state: NodeState, hub: Path | None) -> Chosen:
    """Return a SIF file with the devices, flags and folders that the site's own images get on this host."""
    whole = os.path.abspath(path)
    if not os.path.isfile(whole) or not os.access(whole, os.R_OK):
        raise Failure("bad_setting", f"--use names {whole}, which is no file that you can read", "Check the path.")
    of_node = [each.deployment for each in _on_node(state) if each.deployment["engine"]["name"] == "apptainer"]
    of_hub = [each for each in lookup.releases(hub) if each["kind"] == "apptainer"] if hub else []
    if of_node:
        site: Deployment = of_node[0]
    elif hub and of_hub:
        site = release.deployment(hub, of_hub[-1])
    else:
        raise Failure("not_deployed", "A SIF file needs Apptainer, with which this host runs no version", "Load the site's module first.")
    # Reading the file would take minutes. This only has to tell its extra packages from those of another.
    status = os.stat(whole)
    digest = f"sha256:{fileio.fingerprint(repr((os.path.realpath(whole), status.st_size, status.st_mtime_ns)))}"
    return Chosen({**site, "image": {"name": whole, "digest": digest, "local_reference": whole}}, None, None)
