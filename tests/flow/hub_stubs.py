"""Lets the real code answer for the modules that work in the hub. The hub is a folder of the test's, which all hosts share."""

from pathlib import Path
from unittest import mock

from ansible_collections.torchyard.cluster.plugins.module_utils._hub import (
    builder_facts,
    contents,
    environment,
    package_store,
    sif,
    venv_python,
)
from ansible_collections.torchyard.cluster.plugins.module_utils._hub.layout import PROFILE

from flow import programs
from flow.node_stubs import write_files


def _hub(call):
    hub = call.params["hub"]
    assert Path(hub).is_relative_to(call.disks.parent), f"{hub} is outside the test's folder: call Site.use_hub"
    return hub


def _options(call):
    return {**call.params["options"], "tmp": str(call.disk / "tmp")}


def hub_info(call):
    with programs.on_host(call):
        return {**contents.read(_hub(call)), "privileged": True}


def hub_files(call):
    """The login script lies outside the hub, so it goes to the fake machine."""
    files, remove = call.params["files"], [path for path in call.params["remove"] if path != PROFILE]
    with programs.on_host(call):
        result = contents.write(call.check, _hub(call), call.params["cluster"], [each for each in files if each["path"] != PROFILE], remove)
    has_new_profile = write_files(call.machine, {each["path"]: each["text"] for each in files if each["path"] == PROFILE})
    return {**result, "changed": result["changed"] or has_new_profile}


def hub_packages(call):
    return package_store.expect(call.check, _hub(call), call.params["cluster"], call.params["packages"])


def convert(call):
    with programs.on_host(call):
        given = [call.params[key] for key in ("images", "registry", "sources", "scripts")]
        return sif.convert(call.check, _hub(call), *given, _options(call))


def build_environments(call):
    with programs.on_host(call):
        given = [call.params[key] for key in ("environments", "sources", "scripts")]
        return environment.build(call.check, _hub(call), *given, _options(call))


def builder_info(call):
    """The builder has an older glibc than this machine."""
    with mock.patch.multiple(venv_python, choose=lambda *_wishes: "python3", version_text=lambda _python: "3.12"):
        return {**builder_facts.read(_hub(call), call.params["environments"]), "glibc": "2.34"}


STUBS = {
    "_hub_info": hub_info,
    "_hub_files": hub_files,
    "_hub_packages": hub_packages,
    "_sif": convert,
    "_environment": build_environments,
    "_builder_info": builder_info,
}
