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
        versions = run.ready_versions()
        orders.order_pulls(run, versions)
        orders.order_probes(run, versions)
        orders.expect_pulls(run)
        # In check mode a node cannot be asked to pull what is not resolved or served yet, but a real run would.
        from_registry = [version for version in versions if not version.is_environment and not version.sif_files]
        return {"changed": any(not version.to_pull and not version.has_image(version.image.local_reference) for version in from_registry)}
