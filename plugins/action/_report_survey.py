# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Works out the table of the cluster's hardware, and what would stand in a deployment's way."""

from __future__ import annotations

from ..plugin_utils._fleet import cluster, succession
from ..plugin_utils._fleet.closing import ClosingStep
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._planning import room, twins
from ..plugin_utils._planning.plans import plan_environment, plan_image, settle_catalog
from ..plugin_utils._planning.resolver import Resolver
from ..plugin_utils._report import tables
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.run import Run


class ActionModule(ClosingStep):
    counts_findings = True

    def step(self, run: Run) -> Outcome:
        if run.refusal is None:
            cluster.look(self, run)
            # It plans from the lock file alone. What that lacks stays unresolved, since no registry is asked.
            run.lock = succession.settled(self, run, run.lock)
            for name, versions in run.by_version().items():
                resolver = Resolver(lambda _name, _version, _platforms: None, lock_file.pins_of(run.lock, name))
                for version in versions:
                    settle_catalog(version, resolver)
                    version.plan = plan_environment(version) if version.is_environment else plan_image(version, resolver.lookup)
            for node in run.nodes.values():
                room.judge_together(node)
            twins.notice(run)
        return super().step(run)

    def summarise(self, run: Run) -> list[str]:
        return tables.survey(run) + run.notes
