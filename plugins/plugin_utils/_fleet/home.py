"""A home install: a hub that is its user's own, on the machine that runs the playbook."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ...module_utils._hub import layout
from ...module_utils._node.state import all_versions
from ...module_utils._problems import Failure
from .._settings import inventory
from .._settings.groups import Folders
from .._settings.specs import SPECS
from .._state.history import StateFolder
from .._state.run import ENVIRONMENTS, Run
from .modules import Survey
from .play import Play


def _hub_setting(play: Play) -> str:
    with contextlib.suppress(Failure):  # The settings' own check reports it.
        return str(play.settings.value("hub"))
    return ""


def _is_local(play: Play, host: str) -> bool:
    connection = play.host_variable(host, "ansible_connection") or play.keyword("connection")
    return str(connection).rpartition(".")[2] == "local"


def own_hub(play: Play) -> Path | None:
    """Return the hub of a home install, and None for any other. On another host, ~ may be another folder."""
    hub = _hub_setting(play)
    if hub.startswith("~") and all(_is_local(play, host) for host in inventory.nodes(play.groups)):
        return layout.root(hub)
    return None


def state_folder(hub: Path) -> StateFolder:
    return StateFolder(hub / ".torchyard")


def keeps_state(hub: Path, run: Run) -> bool:
    """Tell whether the hub is the place for this run's files. Another playbook follows only if it has no cluster of its own."""
    return run.scope == ENVIRONMENTS or (state_folder(hub).path.is_dir() and not run.state.lock_file.exists())


def report_folder(play: Play, hub: Path | None) -> Path:
    """Return the folder that the user has named, or else the default one, which is in the hub if that is given."""
    folder = play.settings.read(Folders).report_dir
    return hub / folder if hub and folder == SPECS["report_dir"]["default"] else Path(folder).absolute()


def as_its_user_has_it(play: Play, survey: Survey) -> Survey:
    """Take out of an ordinary user's survey what an admin has deployed on that node. It is not theirs to update or retire."""
    if survey["standing"]["is_root"] or not survey["engine"]:
        return survey
    result, envs = survey.copy(), f"{survey['engine']['store']}/envs/"
    active = {name: each["active"] for name, each in all_versions(survey).items()}
    own = [name for name, each in active.items() if each and each["image"]["local_reference"].startswith(envs)]
    result["versions"] = {name: each for name, each in survey["versions"].items() if name in own}
    if survey["default_version"] not in own:
        result["default_version"], result["deployments"] = None, {"active": None, "previous": None}
    result["standing"] = {**survey["standing"], "hold": None}
    if _hub_setting(play).startswith("~"):
        result["standing"]["membership"] = None
    return result
