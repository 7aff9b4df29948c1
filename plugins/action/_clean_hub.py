# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Removes from the hub the builds that no module offers and the packages that nothing needs, or in an uninstall all that we published."""

from __future__ import annotations

from ..module_utils._hub.ownership import CONDA_CACHE, IMPORTED, PACKAGES
from ..module_utils._hub.records import HubContents, HubFile
from ..module_utils._problems import Failure
from ..plugin_utils._fleet import builder, environment_locks, imported_packages, results
from ..plugin_utils._fleet.results import CleanupOutcome
from ..plugin_utils._fleet.step import FleetStep, failed_if, nothing_to_do
from ..plugin_utils._hub import files, names, releases
from ..plugin_utils._planning import removal
from ..plugin_utils._settings.groups import HubSettings
from ..plugin_utils._state.run import Run


def _brought_by_bundles(hub: HubContents) -> list[str]:
    return [path for path in hub["owners"] if path.startswith((f"{IMPORTED}/", f"{PACKAGES}/"))]


def _to_prune(run: Run, hub: HubContents, settings: HubSettings) -> tuple[list[HubFile], list[str]]:
    """Return the files to write, so that no name points at a release that goes, and the paths to remove."""
    held = {image["local_reference"] for node in run.nodes.values() for image in node.held_images}
    declared = removal.still_declared(run)
    after, doomed = releases.pruned(hub, declared), [*files.under_other_names(hub), *releases.unused(hub, held, declared), CONDA_CACHE]
    doomed += imported_packages.spent(hub, builder.owner(run, run.hub or ""), doomed)
    if after["releases"] == hub["releases"]:
        return [], doomed
    after["names"] = names.updated(hub, after, [], declared)
    return files.index(after, settings), doomed if after["releases"] else [releases.module_file(hub, ".version"), *doomed]


def _to_uninstall(hub: HubContents, with_builds: bool) -> list[str]:
    """The module files come first, so that nothing is offered without what it needs."""
    builds = [*releases.builds_in(hub), *_brought_by_bundles(hub), CONDA_CACHE]
    published = sorted((path for path in hub["owners"] if path not in builds), key=lambda path: not path.startswith("modulefiles/"))
    return [*published, *builds] if with_builds else published


class ActionModule(FleetStep):
    def step(self, run: Run) -> CleanupOutcome:
        run.cleanups["(hub)"] = None
        if run.hub is None or run.remaining_users:
            return {**nothing_to_do("Nodes may still use the hub.")}
        uninstalling = bool(self._task.args.get("uninstall"))
        with_builds = uninstalling and self.settings.value("remove_registry_data")
        try:
            hub = builder.hub_contents(self, run.hub)
            wanted, doomed = ([], _to_uninstall(hub, with_builds)) if uninstalling else _to_prune(run, hub, self.settings.read(HubSettings))
            arguments = {"hub": run.hub, "cluster": builder.owner(run, run.hub), "files": wanted, "remove": doomed}
            outcome: CleanupOutcome = self.require("_hub_files", arguments, long=True)
        except Failure as failure:
            run.problems.append(builder.on_builder(run, failure.problem))
            return {**failed_if(run.problems[-1:])}
        if not run.check_mode:
            environment_locks.withdraw_offers(run.state, set(doomed))
        if with_builds and not run.check_mode:
            run.state.hub_file.unlink()
        run.cleanups["(hub)"], _problems = results.cleanup_of(outcome)
        return {"changed": outcome["changed"], "removed": outcome["removed"]}
