"""The files that researchers use: launchers, module files, job scripts and their page. All pure."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

import jinja2

from ...module_utils._hub import layout
from ...module_utils._system.numbers import Record
from .. import _payload
from .._settings.reading import ROOT
from . import releases

TEMPLATES = ROOT / "roles/pytorch/templates"
SCRIPTS = {"slurm": ["check.slurm", "train.slurm", "multinode.slurm"], "gridengine": ["check.sge", "train.sge"]}
EXAMPLE = "train_example.py"
# What uninstall.yml removes, even if it leaves the builds.
PUBLISHED = ["modulefiles/pytorch", "releases", "nodes", "launcher", "README.md"]
PUBLISHED += [f"jobs/{name}" for name in (EXAMPLE, *SCRIPTS["slurm"], *SCRIPTS["gridengine"])]


def _render(name: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters.update(sh=shlex.quote, tcl=lambda text: '"' + re.sub(r'([\\"$\[\]])', r"\\\1", text) + '"')
    return environment.get_template(f"{name}.j2").render(**values)


def profile(root: str) -> str:
    return _render("profile.sh", root=root)


def _default_kind(hub: Record, wanted: str, kinds: list[str]) -> str:
    present = [kind for kind in kinds if f'"{kind}"' in hub["default"]]
    return wanted if wanted in kinds else [*present, *kinds][0]


def _guides(hub: Record, latest: dict[str, Record], default: str, settings: Record) -> dict[str, str]:
    accelerated = any(build["vendor"] != "cpu" for build in latest[default]["builds"].values())
    job = {**settings["job"], "gpus": int(settings["job"]["gpus"] or accelerated)}
    schedulers = settings["schedulers"] or hub["schedulers"] or list(SCRIPTS)
    values = {"root": hub["root"], "job": job, "schedulers": schedulers, "latest": latest, "default": default}
    texts = {f"jobs/{name}": _render(name, **values) for scheduler in schedulers for name in SCRIPTS[scheduler]}
    return {**texts, f"jobs/{EXAMPLE}": (TEMPLATES / EXAMPLE).read_text(encoding="utf-8"), "README.md": _render("README.md", **values)}


def publication(hub: Record, release: Record, offers: dict[str, Record], settings: Record) -> list[Record]:
    """What to write, in an order in which an interrupted run breaks nothing."""
    root, folder = hub["root"], f"releases/{release['name']}"
    everything = [*(each for each in releases.offered(hub) if each["name"] != release["name"]), release]
    library, texts = _payload.launcher_library(f"{root}/launcher")
    for host, deployment in offers.items():
        texts[str(layout.node_file(Path(), release["kind"], host))] = layout.text({**deployment, "image": None})
    for each in everything:  # Older releases get the new launcher too, since all read the same files of nodes.
        texts[f"releases/{each['name']}/bin/pytorch-run"] = _payload.launcher(hub["python"], library, f"{root}/releases/{each['name']}")
    programs = sorted({name for build in release["builds"].values() for name in build.get("programs", [])} - {"pytorch-run"})
    links = [{"path": f"{folder}/bin/{name}", "link": "pytorch-run"} for name in programs]

    latest = releases.newest(everything)
    default = _default_kind(hub, settings["module_default"], list(latest))
    module = _render("modulefile", root=root, release=release)
    offers_made = {
        f"{folder}/release.json": layout.text(release),
        **{f"modulefiles/pytorch/{version}": module for version in (release["name"], release["kind"])},
        "modulefiles/pytorch/.version": f'#%Module1.0\nset ModulesVersion "{default}"\n',
        **_guides(hub, latest, default, settings),
        **({layout.PROFILE: profile(root)} if hub["privileged"] else {}),
    }
    before, after = ([{"path": path, "text": text} for path, text in each.items()] for each in (texts, offers_made))
    return [*before, *links, *after]
