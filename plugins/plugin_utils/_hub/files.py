"""The files that researchers use: launchers, module files, job scripts and their page. All pure."""

from __future__ import annotations

import dataclasses
import re
import shlex
from pathlib import Path

import jinja2

from ...module_utils._hub import layout
from ...module_utils._hub.records import HubContents, HubFile, Release
from ...module_utils._types import Deployment
from .. import _payload
from .._settings.groups import HubSettings
from . import releases

TEMPLATES = _payload.ROOT / "roles/pytorch/templates"
# Scheduler -> its job scripts.
SCRIPTS = {"slurm": ["check.slurm", "train.slurm", "multinode.slurm"], "gridengine": ["check.sge", "train.sge"]}
EXAMPLE = "train_example.py"


def _tcl_quote(text: str) -> str:
    return '"' + re.sub(r'([\\"$\[\]])', r"\\\1", text) + '"'


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(sh=shlex.quote, tcl=_tcl_quote)
    return environment.get_template(f"{name}.j2")


def _as_files(texts: dict[str, str]) -> list[HubFile]:
    return [{"path": path, "text": text} for path, text in texts.items()]


def profile(root: str) -> str:
    """Return the login script that adds the hub's module files to the search path."""
    return _template("profile.sh").render(root=root)


def _default_kind(hub: HubContents, wanted: str, kinds: list[str]) -> str:
    """Choose what a plain `module load pytorch` gives: the admin's choice, else the present default, else the first."""
    if wanted in kinds:
        return wanted
    return next((kind for kind in kinds if f'"{kind}"' in hub["default"]), kinds[0])


def _launcher_files(hub: HubContents, release: Release, all_releases: list[Release], offers: dict[str, Deployment]) -> list[HubFile]:
    """Return the launcher's library, each release's pytorch-run, each host's file, and the links to this release's."""
    root = hub["root"]
    library, texts = _payload.launcher_library("launcher")
    for each in all_releases:  # Older releases get the new launcher too, since all read the same files of nodes.
        folder = f"releases/{each['name']}"
        texts[f"{folder}/bin/pytorch-run"] = _payload.launcher(hub["python"], f"{root}/{library}", f"{root}/{folder}")
    for host, deployment in offers.items():  # after the launchers, since an older one could not read them
        texts[str(layout.node_file(Path(), release["kind"], host))] = layout.text({**deployment, "image": None})

    files = _as_files(texts)
    programs = {name for build in release["builds"].values() for name in build.get("programs", [])}
    for name in sorted(programs - {"pytorch-run"}):
        files.append({"path": f"releases/{release['name']}/bin/{name}", "link": "pytorch-run"})
    return files


def _module_files(root: str, release: Release, default_kind: str) -> list[HubFile]:
    """Return release.json, the module file under the release's name and under its kind, and the default version."""
    module = _template("modulefile").render(root=root, release=release)
    return [
        {"path": f"releases/{release['name']}/release.json", "text": layout.text(release)},
        {"path": f"modulefiles/pytorch/{release['name']}", "text": module},
        {"path": f"modulefiles/pytorch/{release['kind']}", "text": module},
        {"path": "modulefiles/pytorch/.version", "text": f'#%Module1.0\nset ModulesVersion "{default_kind}"\n'},
    ]


def _guides(hub: HubContents, latest: dict[str, Release], default_kind: str, settings: HubSettings) -> list[HubFile]:
    """Return the job scripts, the training example and the researchers' page."""
    if settings.job.gpus:
        gpus = int(settings.job.gpus)
    else:
        has_accelerators = any(build["vendor"] != "cpu" for build in latest[default_kind]["builds"].values())
        gpus = 1 if has_accelerators else 0
    schedulers = settings.schedulers or hub["schedulers"] or list(SCRIPTS)
    values = {
        "root": hub["root"],
        "job": {**dataclasses.asdict(settings.job), "gpus": gpus},
        "schedulers": schedulers,
        "latest": latest,
        "default": default_kind,
    }
    texts = {f"jobs/{name}": _template(name).render(values) for scheduler in schedulers for name in SCRIPTS[scheduler]}
    texts[f"jobs/{EXAMPLE}"] = (TEMPLATES / EXAMPLE).read_text(encoding="utf-8")
    texts["README.md"] = _template("README.md").render(values)
    return _as_files(texts)


def publication(hub: HubContents, release: Release, offers: dict[str, Deployment], settings: HubSettings) -> list[HubFile]:
    """Return the files that offer a release. Each comes after those it needs, so an interrupted run breaks nothing."""
    others = [each for each in releases.offered(hub) if each["name"] != release["name"]]
    all_releases = [*others, release]
    latest = releases.newest(all_releases)
    default_kind = _default_kind(hub, settings.module_default, list(latest))

    files = _launcher_files(hub, release, [*hub["releases"], release], offers)
    files += _module_files(hub["root"], release, default_kind)
    files += _guides(hub, latest, default_kind, settings)
    if hub["privileged"]:
        files.append({"path": layout.PROFILE, "text": profile(hub["root"])})
    return files
