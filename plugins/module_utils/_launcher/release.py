"""What a release in the hub gives this host.

It is looked up at each start, since a job lands elsewhere than it was submitted.
"""

from __future__ import annotations

import sys
from pathlib import Path

from .._engines.known import engine_of
from .._hub import layout, lookup
from .._hub.records import Release
from .._problems import Failure, errors
from .._system.host import Host, platform_name, short_name
from .._types import Deployment, ImageTraits


def _unverified(release: Release) -> Deployment:
    """Detect the hardware and choose a build, for a host that the playbook did not test, such as a login node."""
    # Imported only here: every import delays every start, and a tested host needs no vendor.
    from .._vendors.detection import detect
    from .._vendors.known import VENDORS

    host = Host()
    accelerator = detect(host)
    builds = [build for build in release["builds"].values() if build["platform"] == platform_name()]
    if not builds:
        message = f"{release['name']} has no build for {platform_name()}"
        raise Failure("wrong_platform", message, "Run this on a compute node.")

    cards = [card for card in accelerator["devices"] if card["usable"] and card["vendor"] == accelerator["vendor"]]
    vendor = VENDORS[accelerator["vendor"] if cards else "cpu"]
    fitting = []
    for build in builds:
        if build["vendor"] != vendor.name:
            continue
        traits: ImageTraits = {"name": build["name"], "env": build.get("env", {}), "without_entrypoint": True}
        if not errors(vendor.judge(cards, accelerator["driver_version"], traits)):
            fitting.append(build)
    if accelerator["devices"]:
        remark = "" if fitting and cards else ", and has no build for its accelerators"
        sys.stderr.write(f"pytorch-run: {release['name']} has not been verified on {short_name()}{remark}.\n")
    if not fitting:  # Any build can run on the CPU.
        vendor, cards, fitting = VENDORS["cpu"], [], builds

    site = release["site"]
    support = vendor.support(host, cards, site["engine"])
    spec, _obstacles = vendor.launch(cards, support, site["engine"], cpu_name="CPU", omnia_flags=False)
    spec["shm_size"] = site["options"]["shm_size"]
    spec["engine_args"] = site["options"]["engine_args"]
    return {
        "image": fitting[0],
        "vendor": vendor.name,
        "engine": site["engine"],
        "spec": engine_of(site["engine"]).adapt(spec),
        "binds": site["binds"],
        "pip": site["pip"],
    }


def read(folder: Path) -> Release:
    """Return the release in folder, which is <hub>/releases/<name>."""
    release: Release | None = layout.read(folder / "release.json")
    if not release:
        raise Failure("not_deployed", f"The release {folder.name} has been removed", "Load another version of the module.")
    return {**release, "version": release.get("version")}  # which format 1 lacks


def named(hub: Path, name: str) -> Release | None:
    """Return the release that "module load pytorch/<name>" gives, for a version's name or a release's."""
    found = lookup.releases(hub)
    by_name = {release["name"]: release for release in found}
    return by_name.get(name) or lookup.latest_by_line(hub, found).get(name)


def deployment(hub: Path, release: Release) -> Deployment:
    """Return what this host runs from a release."""
    return lookup.deployment(hub, release) or lookup.of_hub(hub, _unverified(release))
