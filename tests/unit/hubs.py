"""Hubs in a temporary folder, written by the real code."""

import contextlib
from unittest import mock

from plugins.module_utils._hub import contents, lookup
from plugins.module_utils._system import archive
from plugins.plugin_utils._hub import files, names, releases
from plugins.plugin_utils._settings.groups import HubSettings
from unit.builders import ENGINES, digest, settings

OURS, THEIRS = "a" * 12, "b" * 12  # clusters


def offer(torch, vendor="cpu", spec=None, kind="apptainer"):
    image = {"name": "a/b", "digest": digest(torch + vendor), "torch": torch, "platform": "linux/amd64", "env": {}}
    return {
        "image": {**image, "local_reference": f"/hub/images/{vendor}{torch}_{'0' * 12}.sif"},
        "vendor": vendor,
        "engine": {**ENGINES["apptainer"], "name": kind, "path": "apptainer"},
        "binds": [],
        "spec": spec or {"shm_size": "8g", "engine_args": []},
    }


def publish(folder, offers, cluster=OURS, version="", retire=(), wishes=(), compiles=True, **values):
    """Offer host -> deployment as one version. Returns whether that changed the hub, and the folder of its release.

    A test that starts no launcher need not wait for its bytecode.
    """
    before = {**contents.read(str(folder)), "privileged": False}
    chosen = settings(HubSettings, **values)
    hub = releases.with_retired(releases.with_offers(releases.renamed(before, chosen.module_name), {version: offers}), set(retire))
    hub["names"] = names.updated(before, hub, list(wishes), [version], *wishes[:1])
    wanted = files.publication(hub, {version: offers}, chosen)
    release = lookup.newest(hub["releases"])[version or next(iter(offers.values()))["engine"]["name"]]
    with contextlib.nullcontext() if compiles else mock.patch.object(archive, "_compile"):
        changed = contents.write(False, str(folder), cluster, wanted, files.under_other_names(hub))["changed"]
    return changed, folder / "releases" / release["name"]
