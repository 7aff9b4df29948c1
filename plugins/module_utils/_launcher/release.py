"""What a release in the hub gives this host. It is looked up at each start, since a job lands elsewhere than it was submitted."""

from __future__ import annotations

import sys
from pathlib import Path

from .._engines.known import engine_of
from .._hub import layout, lookup
from .._problems import Failure, errors
from .._system.host import Host, platform_name, short_name
from .._system.numbers import Record
from .._vendors.detection import detect
from .._vendors.known import VENDORS


def _unverified(release: Record) -> Record:
    """For a host that the playbook did not test, such as a login node."""
    host, site = Host(), release["site"]
    found = detect(host, None, [])
    cards = [card for card in found["devices"] if card["usable"] and card["vendor"] == found["vendor"]]
    builds = [build for build in release["builds"].values() if build["platform"] == platform_name()]
    if not builds:
        raise Failure("wrong_platform", f"{release['name']} has no build for {platform_name()}", "Run this on a compute node.")
    vendor = VENDORS[found["vendor"] if cards else "cpu"]
    fitting = [each for each in builds if each["vendor"] == vendor.name and not errors(vendor.judge(cards, found["driver_version"], each))]
    if found["devices"]:
        outcome = "" if fitting and cards else ", and has no build for its accelerators"
        sys.stderr.write(f"pytorch-run: {release['name']} has not been verified on {short_name()}{outcome}.\n")
    if not fitting:
        vendor, cards = VENDORS["cpu"], []
    facts = {"cpu": "CPU", "engine": site["engine"], "support": vendor.support(host, cards, site["engine"])}
    spec = engine_of(site["engine"]).adapt({**vendor.launch(cards, facts, False)[0], **site["options"]})
    return {**site, "vendor": vendor.name, "spec": spec, "image": (fitting or builds)[0]}


def deployment(folder: Path) -> Record:
    release = layout.read(folder / "release.json")
    if not release:
        raise Failure("not_deployed", f"The release {folder.name} has been removed", "Load another version of the module.")
    return lookup.deployment(folder.parents[1], release) or _unverified(release)
