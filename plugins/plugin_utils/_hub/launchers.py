"""The programs that a module puts on PATH: each release's pytorch-run, and the links to it. All pure."""

from __future__ import annotations

from ...module_utils._hub.records import CommandSources, HubContents, HubFile, Release
from .. import _payload
from .templates import as_files, template


def _command_sources(release: Release, script: str) -> CommandSources:
    builds = release["builds"]
    return {
        "programs": sorted({name for build in builds.values() for name in build.get("programs", [])}),
        "images": {key: build["local_reference"] for key, build in builds.items() if release["kind"] == "apptainer"},
        "site": release["site"],
        "script": script,
    }


def launcher_files(hub: HubContents) -> list[HubFile]:
    """Return the launcher's library, and each release's bin. Older releases get the new launcher too, since all read the same files."""
    root = hub["root"]
    library, texts = _payload.launcher_library("launcher")
    files = as_files(texts)
    for release in hub["releases"]:
        folder = f"releases/{release['name']}"
        launcher = _payload.launcher(hub["python"], f"{root}/{library}", f"{root}/{folder}")
        files.append({"path": f"{folder}/bin/pytorch-run", "text": launcher})
        files.append({"path": f"{folder}/bin/python", "text": template("python").render(folder=f"{root}/{folder}")})
        files.append({"path": f"{folder}/bin", "commands": _command_sources(release, texts[f"{library}/container/list_commands.py"])})
        if release["kind"] == "apptainer":
            files.append({"path": f"{folder}/in-image/scontrol", "text": template("scontrol").render()})
    return files
