# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Adds to the request's environments what only the builder knows: its Python and glibc, and what the hub has."""

from __future__ import annotations

from ..module_utils._hub.environment_records import BuilderFacts
from ..module_utils._problems import WARNING, Failure
from ..plugin_utils._fleet import builder, site_needs
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import bundle_request
from ..plugin_utils._state.run import Run


class ActionModule(FleetStep):
    def step(self, run: Run) -> Outcome:
        needs = site_needs.load(run)
        try:
            facts: BuilderFacts = self.require("_builder_info", {"hub": run.hub, "environments": needs.recipes}, long=True)
        except Failure as failure:  # The bundle then brings every package, for a usual builder.
            run.problems.append({**builder.on_builder(run, failure.problem), "severity": WARNING})
            return {}
        run.problems += [{**builder.on_builder(run, each), "severity": WARNING} for each in facts["problems"].values()]
        for key, wanted in needs.wanted.items():
            usual = wanted["target"]
            wanted["target"] = {"python": facts["pythons"].get(key, usual["python"]), "glibc": facts["glibc"] or usual["glibc"]}
            needs.wanted[key] = bundle_request.with_lock(wanted, facts["locks"].get(key))
        needs.present_packages = facts["packages"]
        site_needs.save(run, needs)
        return {}
