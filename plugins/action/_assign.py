# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes the mirror's results, and tells each node whose image is there what to pull and to probe."""

from __future__ import annotations

from ..plugin_utils._fleet import mirror_host, orders, registry_access
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._state.run import Run


class ActionModule(FleetStep):
    def step(self, run: Run) -> Outcome:
        host = self.variables["inventory_hostname"]
        if run.images:
            mirror_host.take_mirror(run, self.registered(host, "served"), self.registered(host, "mirrored"))
            registry_access.note_firewall(run, self.registered(host, "served"))
        nodes = run.ready_versions()
        orders.order_pulls(run, nodes)
        orders.order_probes(run, nodes)
        orders.expect_pulls(run)
        # In check mode a node cannot be asked to pull what is not resolved or served yet, but a real run would.
        from_registry = [node for node in nodes if not node.is_environment and not node.sif_files]
        return {"changed": any(not node.to_pull and not node.has_image(node.image.local_reference) for node in from_registry)}
