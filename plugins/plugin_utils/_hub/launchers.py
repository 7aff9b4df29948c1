"""The programs that a module puts on PATH: each release's pytorch-run, and the links to it. All pure."""

from __future__ import annotations

from ...module_utils._hub.records import HubContents, HubFile, Release
from .. import _payload
from .templates import as_files


def _programs(release: Release) -> list[str]:
    return sorted({name for build in release["builds"].values() for name in build.get("programs", [])} - {"pytorch-run"})


def launcher_files(hub: HubContents) -> list[HubFile]:
    """Return the launcher's library, and each release's bin. Older releases get the new launcher too, since all read the same files."""
    root = hub["root"]
    library, texts = _payload.launcher_library("launcher")
    files = as_files(texts)
    for release in hub["releases"]:
        folder = f"releases/{release['name']}"
        files.append(
            {"path": f"{folder}/bin/pytorch-run", "text": _payload.launcher(hub["python"], f"{root}/{library}", f"{root}/{folder}")}
        )
        for name in _programs(release):
            files.append({"path": f"{folder}/bin/{name}", "link": "pytorch-run"})
    return files
