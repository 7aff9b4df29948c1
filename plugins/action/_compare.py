# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Compares each device's rates with its peers, its past and its datasheet. A suspect is measured again before it is accused."""

from __future__ import annotations

from ..module_utils._problems import ERROR, problem
from ..module_utils._types import Problem
from ..plugin_utils._fleet import orders
from ..plugin_utils._fleet.batch import batch_of
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, nothing_to_do
from ..plugin_utils._planning import consequences, damage, verdicts
from ..plugin_utils._planning.oddities import oddities
from ..plugin_utils._report import entries
from ..plugin_utils._state.run import DECLARED, Run
from ..plugin_utils._state.suspicion import Suspicion
from ..plugin_utils._state.version import Version


class Compared(Outcome, total=False):
    pulls_again: list[str]  # Nothing is compared until these hosts have been tested again.
    suspects: list[str]
    further_steps: list[str]


def _judge_burn_in(version: Version, suspected: list[Suspicion]) -> None:
    """Add the devices that were slower than others under load to those that the node itself has seen slowing down."""
    if version.result is None:
        return
    result, is_error = version.result, version.settings.slow_is_error
    if is_error:
        result["problems"] = [{**each, "severity": ERROR} if each["code"] == "slow_under_load" else each for each in result["problems"]]
        for device in result["devices"]:
            device["status"] = "fail" if device.get("slow") else device["status"]
    result["problems"] += verdicts.accuse_after_burn_in(result["devices"], suspected, is_error)


def _order_second_pulls(run: Run) -> bool:
    """Have each copy of an image that may be damaged pulled and tested again, once. Return whether there is any."""
    if run.scope != DECLARED or any(version.has_suspect_copy for version in run.versions()):
        return False
    proven = consequences.proven_images(run.versions())
    suspects = [version for version in run.ready_versions() if damage.is_suspect(version, proven) and orders.can_pull(run, version)]
    for version in suspects:
        version.has_suspect_copy = version.to_pull = version.to_probe = True
    return bool(suspects)


def _mended(version: Version) -> Problem:
    return problem("state_mended", f"The copy of {version.image.name} on {version.host.name} was damaged, and has been pulled again")


class ActionModule(FleetStep):
    def step(self, run: Run) -> Compared:
        if _order_second_pulls(run):
            return {"pulls_again": [host.name for host in orders.pulling_hosts(run)]}
        run.problems += [_mended(version) for version in run.versions() if version.has_suspect_copy and damage.has_computed(version)]
        measured = [node for node in run.nodes.values() if node.lead.result]
        if not measured:
            return {**nothing_to_do("Nothing was measured.")}
        fresh = entries.of_run(run)
        others = [host for host in batch_of(self).peers(self.groups["all"]) if host not in fresh]
        fleet = {**run.state.last_reports(others), **fresh}
        norms, odd = verdicts.peer_norms(fleet), oddities(fleet)
        for node in measured:
            suspected = verdicts.suspicions(fresh[node.name], norms, run.state.history(node.name)["rates"], node.settings)
            _judge_burn_in(node.lead, suspected)
            node.suspicions = [suspicion for suspicion in suspected if suspicion.rate_name != "burn_in"]
            node.to_probe_again = sorted({suspicion.device for suspicion in node.suspicions})
            node.add_problems(*odd.get(node.name, []))

        suspects = [node.name for node in run.ready_nodes() if node.suspicions]
        further_steps = ["measure_again"] if suspects else []
        if any(node.settings.verify_network for node in run.ready_nodes()):
            further_steps.append("network")
        return {"suspects": suspects, "further_steps": further_steps}
