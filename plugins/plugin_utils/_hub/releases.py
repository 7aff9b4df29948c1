"""A release says which build each host gets, and is one state of a version. All pure."""

from __future__ import annotations

from ...module_utils._hub import layout
from ...module_utils._hub.lookup import line_of, newest
from ...module_utils._hub.records import HostBuild, HubContents, Release, ReleaseSite
from ...module_utils._node.state import build_of
from ...module_utils._problems import Failure
from ...module_utils._system.numbers import dotted, version_of
from ...module_utils._types import DeployedImage, Deployment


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


def updated(latest: Release | None, offers: dict[str, Deployment], version: str | None = None, last_serial: int = 0) -> Release:
    """Return the release in which these hosts run these deployments, which are all of one kind.

    A host that moves starts a new release, so that the old one stays as it was. It joins the latest instead if that has
    introduced its build, as when an upgrade reaches the nodes in batches. last_serial is the highest of that kind, in any line.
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
        serial = max(last_serial, latest["serial"] if latest else 0) + 1
        name = _name(kind, serial, [builds[key] for key in introduced])

    used = {given["build"] for given in hosts.values()}
    return {
        "name": name,
        "serial": serial,
        "introduced": sorted(introduced),
        "kind": kind,
        "version": version,
        "hosts": hosts,
        "builds": {key: builds[key] for key in sorted(builds) if key in used},
        "site": _site(first),
    }


def module_file(hub: HubContents, name: str) -> str:
    """Return the path of one of the module's files, under the name that the module has in this hub."""
    return layout.module_file(hub["names"]["module"], name)


def _require_free_name(hub: HubContents, module: str) -> None:
    """Our default would take the place of that of a module which the site keeps in the hub."""
    folder = f"modulefiles/{module}"
    inside = [path for path in hub["paths"] if path.startswith(f"{folder}/")]
    alone = [path for path in hub["paths"] if path in (folder, f"{folder}.lua") and not inside]
    theirs = [path for path in (*inside, *alone) if path not in hub["owners"]]
    if theirs:
        message = f"pytorch_module_name is {module}, but {hub['root']}/{theirs[0]} is somebody else's"
        raise Failure("foreign_data", message, "Choose another name, or move that away.")


def renamed(hub: HubContents, module: str) -> HubContents:
    """Return the hub as it is once its module has this name. It offers the same releases."""
    if module == hub["names"]["module"]:
        return hub
    _require_free_name(hub, module)
    paths = [layout.module_file(module, release["name"]) for release in offered(hub)]
    others = [path for path in hub["paths"] if not path.startswith("modulefiles/")]
    return {**hub, "names": {**hub["names"], "module": module}, "paths": [*others, *paths]}


def _last_serial(hub: HubContents, known: list[Release], kind: str) -> int:
    return max([hub["names"]["serials"].get(kind, 0), *(release["serial"] for release in known if release["kind"] == kind)])


def with_offers(hub: HubContents, offers: dict[str, dict[str, Deployment]]) -> HubContents:
    """Return the hub as it is once hosts have these deployments. offers is version -> short host name -> deployment."""
    by_name, paths = {release["name"]: release for release in hub["releases"]}, list(hub["paths"])
    for version, of_hosts in offers.items():
        for kind in dict.fromkeys(each["engine"]["name"] for each in of_hosts.values()):
            known, line = list(by_name.values()), version or kind
            of_kind = {host: each for host, each in of_hosts.items() if each["engine"]["name"] == kind}
            for release in known:
                if line_of(release) == line and release.get("retired"):
                    by_name[release["name"]] = {**release, "retired": False}
            release = updated(newest(known).get(line), of_kind, version or None, _last_serial(hub, known, kind))
            by_name[release["name"]] = release
            paths.append(module_file(hub, release["name"]))
    return {**hub, "releases": list(by_name.values()), "paths": paths}


def versions_of(hub: HubContents, hosts: set[str]) -> set[str]:
    """Return the named versions that the hub offers to any of these hosts, and has not retired."""
    latest = newest(hub["releases"]).values()
    return {each["version"] for each in latest if each["version"] and not each.get("retired") and hosts & each["hosts"].keys()}


def without_hosts(hub: HubContents, gone: dict[str, set[str]]) -> HubContents:
    """Return the hub once these hosts no longer have these versions. That is a new release, so that the old one stays as it was."""
    for version, hosts in gone.items():
        latest = newest(hub["releases"])[version]
        staying = {host: given for host, given in latest["hosts"].items() if host not in hosts}
        if not staying:
            hub = with_retired(hub, {version})
            continue
        builds = {key: build for key, build in latest["builds"].items() if any(given["build"] == key for given in staying.values())}
        serial = _last_serial(hub, hub["releases"], latest["kind"]) + 1
        name = _name(latest["kind"], serial, list(builds.values()))
        release: Release = {**latest, "name": name, "serial": serial, "introduced": [], "hosts": staying, "builds": builds}
        hub = {**hub, "releases": [*hub["releases"], release], "paths": [*hub["paths"], module_file(hub, name)]}
    return hub


def with_retired(hub: HubContents, versions: set[str]) -> HubContents:
    return {**hub, "releases": [{**each, "retired": True} if line_of(each) in versions else each for each in hub["releases"]]}


def offered(hub: HubContents) -> list[Release]:
    """Return the releases that researchers can load by their own name. An admin retires one by deleting its module file."""
    return [release for release in hub["releases"] if module_file(hub, release["name"]) in hub["paths"]]


def pruned(hub: HubContents, declared: set[str]) -> HubContents:
    """Return the hub without its retired releases. Those of a version that the settings name again stay."""
    return {**hub, "releases": [release for release in offered(hub) if not release.get("retired") or line_of(release) in declared]}


def builds_in(hub: HubContents) -> list[str]:
    """Return the paths of the SIF files and environments that Torchyard made."""
    return [path for path in hub["owners"] if path.startswith(("images/", "envs/"))]


def unused(hub: HubContents, held: set[str], declared: set[str]) -> list[str]:
    """Return the paths that a prune removes, module files first. held are the full paths of the images that nodes keep."""
    kept = pruned(hub, declared)["releases"]
    gone = [release for release in hub["releases"] if release not in kept]
    lines = sorted(set(map(line_of, gone)) - set(map(line_of, kept)))
    used = held | {build["local_reference"] for release in kept for build in release["builds"].values()}
    return [
        *(module_file(hub, name) for name in (*lines, *(release["name"] for release in gone))),
        *(f"releases/{release['name']}" for release in gone),
        *(f"nodes/{line}" for line in lines),
        *sorted(path for path in builds_in(hub) if f"{hub['root']}/{path}" not in used),
    ]
