"""The files that offer the hub's releases to researchers. All pure."""

from __future__ import annotations

from pathlib import Path

from ...module_utils._hub import layout
from ...module_utils._hub.lookup import line_of, newest
from ...module_utils._hub.records import HubContents, HubFile
from ...module_utils._types import Deployment
from .._settings.groups import HubSettings
from . import names, releases
from .guides import guide_files
from .launchers import launcher_files
from .templates import as_files, template


def profile(root: str, is_roots: bool) -> str:
    """Return the login script that adds the hub's module files to the search path. Root gets them only from a hub that root writes."""
    return template("profile.sh").render(root=root, is_roots=is_roots)


def _node_files(offers: dict[str, dict[str, Deployment]]) -> list[HubFile]:
    texts = {}
    for version, of_hosts in offers.items():
        for host, deployment in of_hosts.items():
            texts[str(layout.node_file(Path(), version or deployment["engine"]["name"], host))] = layout.text({**deployment, "image": None})
    return as_files(texts)


def index(hub: HubContents, settings: HubSettings) -> list[HubFile]:
    """Return the module files, with their default and their short names, and the guides."""
    default, offered, record = hub["names"]["default"], releases.offered(hub), as_files({layout.NAMES: layout.text(hub["names"])})
    if default is None:
        return record
    by_name = {**{release["name"]: release for release in offered}, **newest(offered)}
    values, modulefile, texts = {"root": hub["root"], "module": hub["names"]["module"]}, template("modulefile"), {}
    for name, release in by_name.items():
        texts[releases.module_file(hub, name)] = modulefile.render(values, release=release, line=line_of(release), settings=settings)
    version = template("version").render(values, default=default, offered=sorted(by_name), short_names=names.short_names(hub))
    texts[releases.module_file(hub, ".version")] = version
    # The record names the module's folder, and a release without a file there counts as retired. So it comes after them.
    return [*as_files(texts), *record, *guide_files(hub, default, settings)]


def under_other_names(hub: HubContents) -> list[str]:
    """Return our module files that an earlier name of the module has left."""
    return [path for path in hub["owners"] if path.startswith("modulefiles/") and not path.startswith(releases.module_file(hub, ""))]


def publication(hub: HubContents, offers: dict[str, dict[str, Deployment]], settings: HubSettings) -> list[HubFile]:
    """Return all files for the hub as it will be. Each comes after those it needs, so an interrupted run breaks nothing."""
    files = launcher_files(hub)
    files += _node_files(offers)  # after the launchers, since an older one could not read them
    files += as_files({f"releases/{release['name']}/release.json": layout.text(release) for release in hub["releases"]})
    files += index(hub, settings)
    if hub["privileged"]:
        files.append({"path": layout.PROFILE, "text": profile(hub["root"], is_roots=True)})
    return files
