# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Lists the conda environments and venvs that the site needs, for its request."""

from __future__ import annotations

import functools
from dataclasses import replace

from ..module_utils._hub.environment_records import EnvironmentRecipe
from ..module_utils._node.state import UNNAMED
from ..module_utils._problems import WARNING, Failure
from ..plugin_utils._fleet import environment_locks, site_needs
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.site_needs import SiteNeeds
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import bundle_request, environments, plans, scope
from ..plugin_utils._settings import inventory
from ..plugin_utils._settings.groups import HubSettings, NodeSettings
from ..plugin_utils._settings.versions import ENVIRONMENT_TOOLS
from ..plugin_utils._state.host import Host
from ..plugin_utils._state.run import Run


class Planned(Outcome, total=False):
    builder: str | None
    builder_needs_root: bool


def _recipe(node: Host, settings: NodeSettings) -> EnvironmentRecipe | None:
    """Return None for hardware that gets no environment. The survey's table says what is wrong with it."""
    vendor, _problems = plans.assess(node, settings)
    return environments.recipe(node.facts, vendor, settings, settings.conda_channels) if vendor else None


def _excuse_missing_engine(node: Host) -> bool:
    """Take a node that has an environment and no container engine for one that wants no image. Return whether it is such."""
    missing = [each for each in node.lead.problems if each["code"] == "engine_missing"]
    if node.lead.name or not missing:
        return False
    node.lead.problems.remove(missing[0])
    message = "It has no container engine, so the request has only its environments"
    node.lead.problems.append({**missing[0], "severity": WARNING, "message": message, "remedy": "If it is to run images too, install one."})
    return True


class ActionModule(FleetStep):
    def _unnamed(self, run: Run, node: Host) -> NodeSettings | None:
        """Return the settings of the node's unnamed environment, if the site sets one up, or has built one."""
        settings = replace(node.settings, site_image=None)  # which means nothing to an environment
        named = [each.name for each in node.versions if each.is_environment]
        if scope.replaces_unnamed(settings.env_tool, named, node.declared_default):
            return None
        last = run.state.history(node.name)["report"]
        if last and last["engine"] in ENVIRONMENT_TOOLS and not last.get("version"):
            return settings
        if site_needs.sets_up_environment(settings, functools.partial(self.host_variable, node.name)):
            return settings
        try:
            recipe = _recipe(node, settings) if run.state.environment_locks.is_dir() else None
        except Failure:  # Nothing has been built for such hardware.
            return None
        return settings if recipe and environment_locks.stored(run.state, recipe) else None

    def _add(self, run: Run, needs: SiteNeeds, node: Host, version: str, settings: NodeSettings) -> None:
        try:
            recipe = _recipe(node, settings)
        except Failure as failure:
            if not version:  # The survey's own plan reports it for a named one.
                node.add_problems({**failure.problem, "severity": WARNING})
            return
        if recipe and (recipe["digest"] not in needs.recipes or "pypi_misfit" not in recipe):
            recipe = needs.recipes[recipe["digest"]] = environment_locks.attach(run.state, recipe)
            wanted = bundle_request.wanted_environment(version, settings, recipe)
            needs.wanted[recipe["digest"]] = bundle_request.with_lock(wanted, recipe.get("lock"))

    def step(self, run: Run) -> Planned:
        needs, working = SiteNeeds(), []
        for node in run.nodes.values():
            unnamed, named = self._unnamed(run, node), [each for each in node.versions if each.is_environment]
            for each in named:
                self._add(run, needs, node, each.name, each.settings)
            if unnamed:
                self._add(run, needs, node, UNNAMED, unnamed)
            if unnamed or named:
                working.append(node.name)
                if self.host_variable(node.name, "pytorch_engine") in (None, "", "auto") and _excuse_missing_engine(node):
                    needs.without_images.append(node.name)
        site_needs.save(run, needs)
        if not needs.recipes:
            return {"builder": None}
        hub = self.settings.read(HubSettings)
        run.hub, run.builder = hub.hub, inventory.builder(self.groups, hub.builder, working)
        return {"builder": run.builder, "builder_needs_root": not hub.hub.startswith("~")}
