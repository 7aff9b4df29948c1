"""A release says which build each host gets, and is one version of the module. All pure."""

from __future__ import annotations

from ...module_utils._hub.records import HostBuild, HubContents, Release, ReleaseSite
from ...module_utils._node.state import build_of
from ...module_utils._system.numbers import dotted, version_of
from ...module_utils._types import DeployedImage, Deployment


def newest(releases: list[Release]) -> dict[str, Release]:
    """Return the latest release of each kind: apptainer, conda or pip."""
    return {release["kind"]: release for release in sorted(releases, key=lambda release: release["serial"])}


def _site(deployment: Deployment) -> ReleaseSite:
    """Return the parts of a deployment that also serve hosts which the release does not list."""
    spec = deployment["spec"]
    return {
        "engine": deployment["engine"],
        "binds": deployment["binds"],
        "pip": deployment.get("pip", {}),
        "options": {"shm_size": spec["shm_size"], "engine_args": spec["engine_args"]},
    }


def _name(kind: str, serial: int, new_builds: list[DeployedImage]) -> str:
    """Name a release after the newest PyTorch that it introduces, if that is known: 2.13.0-conda-3."""
    torch = dotted(max(version_of(build["torch"]) for build in new_builds))
    return f"{torch}-{kind}-{serial}" if torch else f"{kind}-{serial}"


def updated(latest: Release | None, offers: dict[str, Deployment]) -> Release:
    """Return the release in which these hosts run these deployments, which are all of one kind.

    A host that moves starts a new release, so that the old one stays as it was. It joins the latest instead if that has
    introduced its build, as when an upgrade reaches the nodes in batches.
    """
    first = next(iter(offers.values()))
    kind = first["engine"]["name"]
    old_hosts = latest["hosts"] if latest else {}
    old_builds = latest["builds"] if latest else {}

    hosts: dict[str, HostBuild] = dict(old_hosts)
    builds: dict[str, DeployedImage] = dict(old_builds)
    moved_to = set()
    for host, deployment in offers.items():
        key = build_of(deployment["image"])
        hosts[host] = {"build": key, "vendor": deployment["vendor"]}
        # An environment names its own vendor, since pytorch_env_build may be for other hardware than this host's.
        builds[key] = {"vendor": deployment["vendor"], **deployment["image"]}
        if host in old_hosts and old_hosts[host]["build"] != key:
            moved_to.add(key)
    introduced = moved_to | (builds.keys() - old_builds.keys())

    if latest and moved_to <= set(latest["introduced"]):
        name, serial = latest["name"], latest["serial"]
        introduced.update(latest["introduced"])
    else:
        serial = latest["serial"] + 1 if latest else 1
        name = _name(kind, serial, [builds[key] for key in introduced])

    used = {given["build"] for given in hosts.values()}
    return {
        "name": name,
        "serial": serial,
        "introduced": sorted(introduced),
        "kind": kind,
        "version": None,
        "hosts": hosts,
        "builds": {key: builds[key] for key in sorted(builds) if key in used},
        "site": _site(first),
    }


def offered(hub: HubContents) -> list[Release]:
    """Return the releases that researchers can load.

    An admin retires a release by deleting its module file. The latest of a kind cannot be retired.
    """
    latest = newest(hub["releases"]).values()
    return [release for release in hub["releases"] if release in latest or f"modulefiles/pytorch/{release['name']}" in hub["paths"]]


def builds_in(hub: HubContents) -> list[str]:
    """Return the paths of the SIF files and environments that Torchyard made."""
    return [path for path in hub["owners"] if path.startswith(("images/", "envs/"))]


def unused(hub: HubContents, held: set[str]) -> list[str]:
    """Return the paths that a prune removes. held are the full paths of images that nodes keep for a rollback."""
    kept = offered(hub)
    used = held | {build["local_reference"] for release in kept for build in release["builds"].values()}
    retired = [f"releases/{release['name']}" for release in hub["releases"] if release not in kept]
    return retired + sorted(path for path in builds_in(hub) if f"{hub['root']}/{path}" not in used)
