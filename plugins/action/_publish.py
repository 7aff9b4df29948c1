# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Offers researchers what the nodes now run from the hub: a release, its module files, job scripts and their page."""

from __future__ import annotations

from ..module_utils._engines.known import engine_of
from ..module_utils._hub import layout
from ..module_utils._problems import Failure
from ..module_utils._system import fileio
from ..module_utils._types import Deployment
from ..plugin_utils._fleet import builder, orders
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, failed_if, skipped
from ..plugin_utils._hub import files, releases
from ..plugin_utils._settings.groups import HubSettings
from ..plugin_utils._state.run import Run


class Published(Outcome, total=False):
    module: str


def _offers_by_kind(run: Run) -> dict[str, dict[str, Deployment]]:
    """Return apptainer, conda or pip -> short host name -> what that host runs."""
    kinds: dict[str, dict[str, Deployment]] = {}
    for node in run.ready_nodes():
        if node.active and engine_of(node.active["engine"]).uses_hub:
            kinds.setdefault(node.active["engine"]["name"], {})[node.facts["hostname"]] = node.active
    return kinds


def _order_profiles(run: Run, root: str) -> None:
    profile = files.profile(root)
    for node in run.ready_nodes():
        if node.uses_hub and not (orders.has_files(node, {layout.PROFILE: profile}) and (node.cluster or node.switched)):
            node.profile = profile


class ActionModule(FleetStep):
    def step(self, run: Run) -> Published:
        kinds, settings, changed = _offers_by_kind(run), self.settings.read(HubSettings), False
        if not kinds:
            return {**skipped("No node has anything in the hub to offer.")}
        try:
            for kind, offers in kinds.items():
                hub = builder.hub_contents(self, settings.hub)
                release = releases.updated(releases.newest(hub["releases"]).get(kind), offers)
                wanted = files.publication(hub, release, offers, settings)
                arguments = {"hub": settings.hub, "cluster": builder.owner(run, settings.hub), "files": wanted, "remove": []}
                written: Outcome = self.require("_hub_files", arguments, long=True)
                changed = changed or written["changed"]
            fileio.write_users_file(run.state.hub_file, layout.text({"hub": settings.hub, "builder": run.builder}), run.check_mode)
        except Failure as failure:
            run.problems.append(builder.on_builder(run, failure.problem))
            return {**failed_if(run.problems[-1:])}

        module, root = f"pytorch/{release['name']}", hub["root"]
        run.notes.append(f"Module {module} is in {root}/modulefiles. Researchers' page: {root}/README.md")
        if not settings.hub.startswith("~"):  # Without root, users run "module use" themselves.
            _order_profiles(run, root)
        return {"changed": changed, "module": module}
