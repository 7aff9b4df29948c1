# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes the results of the replicas' last round, and says which of them work in the next."""

from __future__ import annotations

import secrets

from ..module_utils._problems import Failure
from ..plugin_utils._fleet import mirror_host, orders, replicas
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import spreading
from ..plugin_utils._settings.groups import SourceSettings
from ..plugin_utils._state.replica import NEEDS_PROGRAM, UNSEEN, Replica
from ..plugin_utils._state.run import Run

NO_PROGRAM = (
    "The replica has no package of Distribution, and so needs its image. Without a way to the upstream, run survey.yml and import "
    "a bundle for its request."
)


class Round(Outcome, total=False):
    replicas: list[str]


class ActionModule(FleetStep):
    def _take_visits(self, run: Run) -> None:
        """Work that ended or failed at once has its result in the task that started it."""
        ended = {**self.registered_by_delegate("started"), **self.registered_by_delegate("ended")}
        for replica in run.replicas.values():
            if replica.visit:
                replicas.take_visit(run, replica, ended[replica.host])

    def _supply_program(self, run: Run, replica: Replica) -> bool:
        """Put Distribution's image in the first registry, for a replica that has no package of it. Return whether that changed."""
        name, sources, changed = replica.settings.registry_image, self.settings.read(SourceSettings), False
        if replica.platform not in run.program_digests:
            site = {"registry": sources.registry.endpoint, "push": sources.registry.push} if sources.registry else {}
            arguments = {"images": [name], "platforms": [replica.platform], "cluster": run.cluster, **site}
            try:
                mirrored = self.require("image_mirror", {**arguments, **mirror_host.source_arguments(sources)}, long=True)
            except Failure as failure:
                replicas.give_up(run, replica, {**failure.problem, "remedy": NO_PROGRAM})
                return False
            run.program_digests[replica.platform], changed = mirrored["digests"][name][replica.platform], mirrored["changed"]
        replica.state = UNSEEN
        return changed

    def step(self, run: Run) -> Round:
        self._take_visits(run)
        replicas.take_complaints(run)
        may_fill, changed = run.registry_answers and not run.check_mode, False
        for replica in run.replicas.values():
            if replica.state == NEEDS_PROGRAM and may_fill:
                changed |= self._supply_program(run, replica)
        visits = spreading.next_visits(run.replicas.values(), may_fill) if replicas.images_for(run) else {}
        for host, visit in visits.items():
            replicas.write_order(run, run.replicas[host], visit, secrets.token_hex(8))
        orders.assign_replicas(run)
        return {"changed": changed, "replicas": list(visits)}
