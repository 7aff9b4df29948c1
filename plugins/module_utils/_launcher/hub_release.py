"""Finds the release behind a chosen version, and in it the build of another node."""

from __future__ import annotations

import contextlib
from pathlib import Path

from .._engines.known import engine_of
from .._node.state import build_of
from .._problems import Failure
from .._system.host import platform_name
from .._types import Deployment
from .chosen import Chosen


def folder_of(chosen: Chosen) -> str | None:
    """Return the folder of the newest release that has the chosen build. The node's own state names none."""
    active = chosen.deployment
    if chosen.release_folder or not engine_of(active["engine"]).uses_hub:
        return chosen.release_folder
    from .._hub import lookup  # only here, since a node's own image does not need it

    hub = Path(active["engine"]["store"])
    with contextlib.suppress(Failure):  # The node's image runs without the hub's records too.
        for release in reversed(lookup.releases(hub)):
            if release["version"] == chosen.name and build_of(active["image"]) in release["builds"]:
                return str(hub / "releases" / release["name"])
    return None


def with_build_of(host: str, active: Deployment, release_folder: str | None) -> Deployment:
    """Return this host's deployment with the image that the release gives another host."""
    if not release_folder:
        raise Failure("bad_setting", f"Only a version in the hub can run the build of {host}", f"Run this on {host}.")
    from . import release

    found = release.read(Path(release_folder))
    given = found["hosts"].get(host.partition(".")[0])
    if not given:
        examples = {each["build"]: f"{name} ({each['vendor']})" for name, each in sorted(found["hosts"].items(), reverse=True)}
        raise Failure("not_deployed", f"{found['name']} has no node named {host}", f"Try {' or '.join(sorted(examples.values()))}.")
    image = found["builds"][given["build"]]
    if image["platform"] != platform_name():
        message = f"The build of {host} is for {image['platform']}, and this host is {platform_name()}"
        raise Failure("wrong_platform", message, f"Run this on {host}.")
    return {**active, "image": image}
