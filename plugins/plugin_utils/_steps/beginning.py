"""The steps that start a playbook, and one use of the role."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path

from ...module_utils._problems import Failure, problem
from .._ansible.output import show
from .._fleet import handout, home
from .._fleet.gathering import new_host, note_wishes
from .._fleet.modules import Outcome, Survey
from .._fleet.outcomes import failure_of
from .._fleet.play import Play
from .._fleet.run_wide import refuse_ignored_settings
from .._report import files
from .._settings import inventory, tags
from .._settings.groups import Folders
from .._settings.reading import FOLDERS
from .._state import default_folder
from .._state.history import StateFolder
from .._state.run import ENVIRONMENTS, Run
from .each_host import Surveyed, surveyed_of

NEEDS_LOCKSTEP = (
    "The role torchyard.cluster.pytorch plans for all nodes at once, so it needs the linear strategy, and this play has {}. "
    "Set 'strategy: linear' on the play, or use the roles pytorch_mirror, pytorch_pull and pytorch_verify, which suit any."
)
OUT_OF_ORDER = (
    "This task needs the earlier tasks of the role torchyard.cluster.pytorch, which did not run. In place of --start-at-task, "
    "choose steps with the tags pytorch_mirror, pytorch_pull, pytorch_verify and pytorch_activate."
)


def _refuse(play: Play, message: str, reports: bool) -> Outcome:
    """End the play. If the playbook writes reports, they say so, lest an earlier run's green one stand for this run."""
    if reports and not play.check_mode:
        with contextlib.suppress(Failure):  # The task's own message matters more.
            files.write(home.report_folder(play, home.own_hub(play)), {}, [problem("run_unfinished", message)])
    return {"failed": True, "msg": message}


def check_inventory(play: Play, reports: bool = False) -> Outcome:
    """Fail a playbook that has no node to work on, or that cannot tell which hosts are nodes."""
    nodes, groups = inventory.nodes(play.groups), ", ".join(inventory.node_groups(play.groups))
    if not nodes:
        advice = "Check the path after -i, and list the nodes in [pytorch_nodes]."
        return _refuse(play, f"The inventory is empty: it has no host in {groups}. {advice}", reports)
    unnamed = inventory.unnamed_nodes(play.groups)
    if unnamed:
        show(f"\n{unnamed}\n")  # A task's message would lose its line breaks.
        return _refuse(play, "The inventory does not say which hosts are nodes. List them under [pytorch_nodes].", reports)
    if not set(nodes) & set(play.batch.hosts):
        return _refuse(play, f"--limit leaves no node. The nodes are the hosts in {groups}.", reports)
    return {}


def _failed_before_survey(play: Play, host: str) -> Surveyed | None:
    """Ansible may fail a host's task before it reaches us. Only such a failure has no problem of ours."""
    registered: Outcome = play.host_variable(host, "__pytorch_survey") or Outcome()
    failure = None if "problem" in registered else failure_of(registered)
    if not failure:
        return None
    surveyed = Surveyed(problem=failure)
    with contextlib.suppress(Failure):
        surveyed.fails_on_error = play.settings.value("fail_on_error")
    return surveyed


def _gather(play: Play) -> dict[str, Surveyed]:
    """Return the hosts that take part. One that has skipped the role has left nothing."""
    found = {host: surveyed_of(play.folder, host) or _failed_before_survey(play, host) for host in play.batch.hosts}
    return {host: surveyed for host, surveyed in found.items() if surveyed}


def _members(play: Play, has_nodes: bool) -> list[str]:
    """Return the cluster's nodes: those that the inventory names, or else all that the play would cover without --limit."""
    if inventory.names_its_nodes(play.groups):
        return inventory.nodes(play.groups)
    return play.hosts_without_limit() if has_nodes else []


def _find_folders(play: Play, run: Run, state_dir: str, surveys: list[Survey]) -> None:
    """Settle the folders that the settings leave open. The state folder may depend on what the nodes say."""
    if not state_dir:
        memberships = [survey["standing"]["membership"] for survey in surveys]
        clusters = {membership["cluster"] for membership in memberships if membership}
        sources = play.variables.get("ansible_inventory_sources", [])
        run.state, run.roster.inventory_name = default_folder.locate(sources, play.groups["all"], clusters)
    hub = home.own_hub(play)
    if hub and home.keeps_state(hub, run):
        run.report_dir = home.report_folder(play, hub)
        if not state_dir:
            run.state, run.roster.inventory_name = home.state_folder(hub), None


def _add_hosts(run: Run, gathered: dict[str, Surveyed], has_nodes: bool) -> None:
    for host, surveyed in gathered.items():
        run.roster.hosts.append(host)
        if not surveyed.fails_on_error:
            run.roster.spared.add(host)
        if surveyed.checked:
            note_wishes(run, surveyed.checked)
        if surveyed.problem and has_nodes:
            run.roster.unsurveyed[host] = surveyed.problem
        elif surveyed.problem:
            run.refuse(Failure.of(surveyed.problem))


def _add_nodes(play: Play, run: Run, gathered: dict[str, Surveyed], state_dir: str) -> None:
    """Find the state folder, and then give each node its history from that."""
    surveys = {host: surveyed.survey for host, surveyed in gathered.items() if surveyed.survey}
    if run.scope == ENVIRONMENTS:
        surveys = {host: home.as_its_user_has_it(play, survey) for host, survey in surveys.items()}
    _find_folders(play, run, state_dir, list(surveys.values()))
    for host, surveyed in gathered.items():
        if surveyed.checked and surveyed.survey:
            try:
                run.nodes[host] = new_host(run, host, surveyed.checked, surveys)
            except Failure as failure:  # Its history is of a later format.
                run.roster.unsurveyed[host] = failure.problem


def begin(play: Play, versions: str = "declared", has_nodes: bool = True, reports: bool = False) -> Outcome:
    """Start the run, from the settings and the surveys of the hosts that take part. versions is its scope."""
    strategy = play.keyword("strategy")
    if strategy.endswith(("free", "host_pinned")):
        return _refuse(play, NEEDS_LOCKSTEP.format(strategy), reports)
    gathered = _gather(play)
    if not gathered:
        return {"failed": True, "msg": OUT_OF_ORDER}
    shutil.rmtree(play.folder, ignore_errors=True)  # with whatever an earlier use of the role has left
    play.folder.mkdir()
    try:
        folders = play.settings.read(Folders)
    except Failure as failure:
        return {"failed": True, "msg": f"{failure}. {failure.problem['remedy']}"}

    run = Run(play.folder, play.check_mode, StateFolder(Path(folders.state_dir).absolute()), Path(folders.report_dir).absolute(), versions)
    run.agenda.tags = tags.chosen(play.variables.get("ansible_run_tags", ()), play.variables.get("ansible_skip_tags", ()), play.tags)
    run.roster.members = _members(play, has_nodes)
    with contextlib.suppress(Failure):  # The survey has reported it.
        run.registry.is_sites = play.settings.value("registry") is not None
        run.roster.run_wide = play.settings.run_wide_fingerprints()
    _add_hosts(run, gathered, has_nodes)
    _add_nodes(play, run, gathered, folders.state_dir)
    run.registry.host = inventory.mirror_host(play.groups, run.registry.is_sites)
    run.claim.host = min(run.nodes, default=None) if run.registry.is_sites else run.registry.host

    is_first_batch = play.batch.hosts[0] == play.variables["ansible_play_hosts"][0]
    if reports and not run.check_mode and is_first_batch:
        with contextlib.suppress(Failure):  # The report's own step will say that its folder cannot be written.
            files.mark_unfinished(run.report_dir)
    refuse_ignored_settings(run, run.ready_versions(), FOLDERS)
    run.save()
    handout.hand_out(run)
    return {}
