"""Lets the real code write a bundle, and stands in for those of Ansible's own modules that carry one to another host."""

import shutil
from pathlib import Path

from ansible_collections.torchyard.cluster.plugins.module_utils._hub.downloading import download
from ansible_collections.torchyard.cluster.plugins.module_utils._registry.export import export

from flow import programs


def export_images(call):
    with programs.on_host(call):
        return {"changed": export(call.params, call.check)}


def export_packages(call):
    params = call.params
    with programs.on_host(call):
        lock = download(params["environment"], params["sources"], Path(params["blobs"]), params["leave_out"], params["timeout"])
    return {"changed": True, "lock": lock}


def _on_host(call, text):
    path = call.disk / "home" / text.removeprefix("~/") if text.startswith("~/") else Path(text)
    assert path.is_relative_to(call.disks.parent), f"{path} is outside the test's folder"
    return path


def copy(call):
    if not call.check:
        shutil.copy(call.params["src"], _on_host(call, call.params["dest"]))
    return {"changed": True}


def file(call):
    path = _on_host(call, call.params["path"])
    if call.params["state"] == "directory" and not call.check:
        path.mkdir(parents=True)
    if call.params["state"] == "absent" and not call.check:
        shutil.rmtree(path)
    return {"changed": True, "path": str(path)}


STUBS = {"_export": export_images, "_export_packages": export_packages}
BUILTIN_STUBS = {"ansible.builtin.copy": copy, "ansible.builtin.file": file}
