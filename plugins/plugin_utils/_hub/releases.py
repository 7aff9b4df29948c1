"""A release says which build each host gets, and is one version of the module. All pure."""

from __future__ import annotations

import re

from ...module_utils._node.state import build_of
from ...module_utils._system.numbers import Record, dotted, version_of


def newest(releases: list[Record]) -> dict[str, Record]:
    """Kind (apptainer, conda or pip) -> its latest release."""
    return {release["kind"]: release for release in sorted(releases, key=lambda release: release["serial"])}


def updated(latest: Record | None, offers: dict[str, Record]) -> Record:
    """The release once these hosts run these deployments, all of one kind.

    A host that moves starts a new release, so that the old one stays as it was. It joins the latest instead if that has
    introduced its build, as when an upgrade reaches the nodes in batches.
    """
    first = next(iter(offers.values()))
    # An environment says whose hardware it is for, since pytorch_env_build may name another than that of the host which tested it.
    builds = {build_of(each["image"]): {"vendor": each["vendor"], **each["image"]} for each in offers.values()}
    hosts = {host: {"build": build_of(each["image"]), "vendor": each["vendor"]} for host, each in offers.items()}
    old: Record = latest or {"hosts": {}, "builds": {}, "introduced": [], "serial": 0}
    moved_to = {given["build"] for host, given in hosts.items() if old["hosts"].get(host, given)["build"] != given["build"]}
    fresh = {*moved_to, *builds.keys() - old["builds"].keys()}
    if latest and moved_to <= set(old["introduced"]):
        identity = {"name": old["name"], "serial": old["serial"], "introduced": sorted({*fresh, *old["introduced"]})}
    else:
        torch = dotted(max(version_of(builds[key]["torch"]) for key in fresh))
        name = "-".join(filter(None, (torch, first["engine"]["name"], str(old["serial"] + 1))))
        identity = {"name": name, "serial": old["serial"] + 1, "introduced": sorted(fresh)}
    hosts = {**old["hosts"], **hosts}
    used = {given["build"] for given in hosts.values()}
    site = {key: first.get(key, {}) for key in ("engine", "binds", "pip")}
    return {
        **identity,
        "kind": first["engine"]["name"],
        "hosts": hosts,
        "builds": {key: build for key, build in sorted({**old["builds"], **builds}.items()) if key in used},
        "site": {**site, "options": {key: first["spec"][key] for key in ("shm_size", "engine_args")}},  # for hosts that it lacks
    }


def offered(hub: Record) -> list[Record]:
    """An admin retires a release by deleting its module file. The latest of a kind cannot be retired."""
    latest = newest(hub["releases"]).values()
    return [each for each in hub["releases"] if each in latest or f"modulefiles/pytorch/{each['name']}" in hub["paths"]]


def builds_in(hub: Record) -> list[str]:
    """Only those that are named as ours are."""
    return [path for path in hub["paths"] if re.fullmatch(r"images/.*_[0-9a-f]{12}\.sif|envs/(conda|pip)-.*-[0-9a-f]{12}", path)]


def unused(hub: Record, held: set[str]) -> list[str]:
    """What a prune removes. held are the paths of images that nodes keep for a rollback."""
    kept = offered(hub)
    used = held | {build["local_reference"] for release in kept for build in release["builds"].values()}
    retired = [f"releases/{release['name']}" for release in hub["releases"] if release not in kept]
    return retired + sorted(path for path in builds_in(hub) if f"{hub['root']}/{path}" not in used)
