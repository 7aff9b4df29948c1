"""What the hub has on record for this host.

The releases of one version make a line, which has the version's name. The unnamed version has a line for each kind:
apptainer, conda and pip.
"""

from __future__ import annotations

import re
from pathlib import Path

from .._engines.known import WITH_STORE
from .._problems import Failure
from .._system.host import short_name
from .._types import Deployment, EngineFacts, NodeVersion
from . import layout
from .records import HubNode, ModuleNames, Release


def releases(hub: Path) -> list[Release]:
    """Return the hub's releases, oldest first."""
    found: list[Release] = []
    for path in hub.glob("releases/*/release.json"):
        release: Release | None = layout.read(path)
        if release:
            found.append({**release, "version": release.get("version")})  # which format 1 lacks
    return sorted(found, key=lambda each: each["serial"])


def line_of(release: Release) -> str:
    return release["version"] or release["kind"]


def newest(found: list[Release]) -> dict[str, Release]:
    """Return the latest release of each line."""
    return {line_of(release): release for release in sorted(found, key=lambda release: release["serial"])}


def latest_by_line(hub: Path, found: list[Release]) -> dict[str, Release]:
    """Return the release that each line's name gives: its newest with a module file, or else its newest."""
    module = names(hub)["module"]
    offered = [release for release in found if (hub / layout.module_file(module, release["name"])).exists()]
    return {**newest(found), **newest(offered)}


def is_retired(hub: Path, release: Release) -> bool:
    """Tell whether the next prune removes a release: its version has left the settings, or its module file has been deleted."""
    return release.get("retired", False) or not (hub / layout.module_file(names(hub)["module"], release["name"])).exists()


def names(hub: Path) -> ModuleNames:
    """Return the record of names. The first release kept none, and has its default only in the module's .version file."""
    stored: ModuleNames | None = layout.read(hub / layout.NAMES)
    if stored:
        return {**stored, "module": stored.get("module", layout.MODULE)}
    version_file = hub / layout.module_file(layout.MODULE, ".version")
    default = re.search(r'ModulesVersion "(.+)"', version_file.read_text(encoding="utf-8")) if version_file.exists() else None
    return {"kinds": {}, "serials": {}, "default": default[1] if default else None, "module": layout.MODULE}


def _require_hosted(hub: Path, engine: EngineFacts) -> None:
    """The other engines run as root, so whoever can write a hub must not get to name one, with a program of their choice."""
    if engine["name"] in WITH_STORE:
        raise Failure("bad_file", f"A record in {hub} names the engine {engine['name']}, which no hub has", "Run its playbook again.")


def of_hub(hub: Path, recorded: Deployment) -> Deployment:
    """Return a deployment from the hub's records. It names the hub where it was found, which decides whether root may run it."""
    _require_hosted(hub, recorded["engine"])
    return {**recorded, "engine": {**recorded["engine"], "store": str(hub)}}


def deployment(hub: Path, release: Release) -> Deployment | None:
    """Return what a release gives this host, if the host has accepted that build for the hardware that it has now."""
    _require_hosted(hub, release["site"]["engine"])
    node: HubNode | None = layout.read(layout.node_file(hub, line_of(release), short_name()))
    given = release["hosts"].get(short_name())
    if not node or not given or given["vendor"] != node["vendor"]:
        return None
    return of_hub(hub, {**node, "image": release["builds"][given["build"]]})


def _recall_line(hub: Path, line: list[Release]) -> NodeVersion:
    version: NodeVersion = {"active": None, "previous": None, "hold": None, "retired": line[-1].get("retired", False)}
    for release in reversed(line):
        found = deployment(hub, release)
        if found and not version["active"]:
            version["active"] = found
        elif found and version["active"] and found["image"] != version["active"]["image"]:
            return {**version, "previous": found}
    return version


def recall(hub: Path) -> tuple[dict[str, NodeVersion], str | None]:
    """Return this host's versions and its default's name, as its own state would have them. That has no unnamed environment."""
    found, versions = releases(hub), {}
    for line, latest in newest(found).items():
        if latest["version"] or latest["kind"] == "apptainer":
            version = _recall_line(hub, [release for release in found if line_of(release) == line])
            if version["active"]:
                versions[latest["version"] or ""] = version
    recorded = names(hub)
    return versions, recorded["default"] if recorded.get("is_admins_choice") and recorded["default"] in versions else None
