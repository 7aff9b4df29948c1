# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes the nodes' clean-ups, and decides what our registry keeps, or whether it goes."""

from __future__ import annotations

from ..module_utils._problems import Failure, problem
from ..plugin_utils._fleet import replicas, results
from ..plugin_utils._fleet.batch import batch_of
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import removal
from ..plugin_utils._report.text import names
from ..plugin_utils._settings import inventory
from ..plugin_utils._settings.groups import RegistrySettings
from ..plugin_utils._settings.reading import as_data
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.run import Run


class Planned(Outcome, total=False):
    proceed: bool
    cluster: str
    known: list[str]
    keep: list[str]  # for a prune
    absent_nodes: list[str]  # for a prune
    registry: dict[str, str | int]  # the fields of RegistrySettings
    replicas: dict[str, dict[str, str | int]]  # the same, for each replica that is to be cleaned


class ActionModule(FleetStep):
    def _take_cleanups(self, run: Run) -> None:
        for node, outcome in self.results_of(list(run.nodes.values()), "cleanups"):
            node.to_clean = False
            run.cleanups[node.name], problems = results.cleanup_of(outcome)
            node.add_problems(*problems)
            if run.cleanups[node.name]:
                removal.forget_retired(node)

    def _plan_prune(self, run: Run) -> Planned:
        nodes = inventory.nodes(self.groups)
        unknown = removal.nodes_of_unknown_use(run, nodes)
        if unknown or not any(lock_file.by_version(run.lock).values()):
            why = f"nothing is known of what {names(unknown)} may use" if unknown else f"{run.state.lock_file} does not say what is current"
            run.problems.append(problem("registry_kept", f"The registry was not pruned: {why}"))
            return {"proceed": False}
        return {
            "proceed": True,
            "keep": removal.images_to_keep(run, nodes),
            "absent_nodes": [host for host in nodes if host not in run.nodes or not run.nodes[host].active],
        }

    def _forget_uninstalled(self, run: Run) -> None:
        """Note who still uses what is shared. Hosts in later batches of this play are nothing to warn of."""
        run.remaining_users = removal.remaining_users(run, inventory.nodes(self.groups), self.groups["all"])
        if not run.check_mode:
            for host in removal.uninstalled(run):
                run.state.forget(host)
        if set(run.remaining_users) <= set(batch_of(self).later):
            return
        shared = ["hub"] if run.hub else []
        if not run.has_site_registry or run.replicas:
            shared.insert(0, "registry")
        for what in shared:
            run.problems.append(problem("registry_kept", f"The {what} stays, because {names(run.remaining_users)} may still use it"))

    def step(self, run: Run) -> Planned:
        self._take_cleanups(run)
        run.cleanups["(registry)"] = None
        run.replicas = replicas.of_inventory(self, run)
        uninstalling = bool(self._task.args.get("uninstall"))
        if uninstalling:
            self._forget_uninstalled(run)
        if run.has_site_registry and not run.replicas:  # The site's own is left alone.
            return {"proceed": False}
        try:
            plan: Planned = {"proceed": not run.remaining_users} if uninstalling else self._plan_prune(run)
            plan["cluster"], plan["known"] = run.cluster, removal.known_images(run)
        except Failure as failure:  # imported.json is damaged, or a history is of a later format.
            run.problems.append(failure.problem)
            return {"failed": True, "msg": str(failure), "proceed": False}
        return {
            **plan,
            "proceed": plan["proceed"] and not run.has_site_registry,
            "registry": as_data(self.settings.read(RegistrySettings)),
            "replicas": {host: as_data(replica.settings) for host, replica in run.replicas.items() if plan["proceed"]},
        }
