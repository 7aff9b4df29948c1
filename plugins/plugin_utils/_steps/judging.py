"""The steps that judge what the probe and the all-reduce have measured."""

from __future__ import annotations

from collections import defaultdict

from ...module_utils._health import network
from ...module_utils._node import link_causes
from ...module_utils._problems import ERROR, problem
from ...module_utils._types import ProbeResult, Problem
from .._fleet import modules, orders, ranks, results
from .._fleet.modules import Outcome
from .._fleet.outcomes import failed_if, nothing_to_do, together
from .._fleet.play import Play
from .._planning import allreduce_groups, consequences, damage, links, pairs, rates, verdicts
from .._planning.oddities import odd_firmware, oddities
from .._report import entries
from .._report.entries import hardware
from .._state.host import Host
from .._state.run import DECLARED, Run
from .._state.suspicion import Comparison, Suspicion
from .._state.version import Version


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


def _find_suspects(play: Play, run: Run, measured: list[Host]) -> None:
    """Compare each device's rates with its peers, its past and its datasheet. A suspect is measured again before it is accused."""
    fresh = entries.of_run(run)
    others = [host for host in play.batch.peers(play.groups["all"]) if host not in fresh]
    fleet = {**run.state.last_reports(others), **fresh}
    norms, odd = verdicts.peer_norms(fleet), oddities(fleet)
    link_norms, firmware = links.peer_norms(fleet), odd_firmware(fleet)
    for node in measured:
        entry, earlier = fresh[node.name], run.state.history(node.name)["rates"]
        suspected = verdicts.suspicions(entry, norms, earlier, node.settings) + links.suspicions(entry, link_norms, earlier, node.settings)
        node.odd_firmware = firmware.get(node.name, {})
        _judge_burn_in(node.lead, suspected)
        node.suspicions = [suspicion for suspicion in suspected if suspicion.rate_name != "burn_in"]
        node.to_probe_again = sorted({suspicion.device for suspicion in node.suspicions})
        node.add_problems(*odd.get(node.name, []))


def _accuse(node: Host, first: ProbeResult, again: ProbeResult) -> list[Problem]:
    is_error = node.settings.slow_is_error
    found = verdicts.accuse(first["devices"], node.suspicions, again["devices"], is_error)
    found += links.accuse(first, node.suspicions, again, node.odd_firmware, is_error)
    together = verdicts.accuse_allreduce(first["allreduce"], node.suspicions, again["allreduce"], is_error)
    training = verdicts.accuse_training(first["allreduce"], node.suspicions, again["allreduce"], is_error)
    if not found and not together:  # Whatever else is slow holds the training back too, and is the better thing to name.
        together = training
    return found + [links.explained(each, first, node.odd_firmware) for each in together]


def _judge_slow(run: Run, suspects: list[Host]) -> Outcome:
    """Accuse the devices that were slow in their second measurement too."""
    slow = []
    for node in suspects:
        node.to_probe_again = []
        first, again = node.lead.result, results.probe_result(node.lead, results.one_of(run, modules.IMAGE_VERIFY, node.name))
        if first and again:
            found = _accuse(node, first, again)
            first["allreduce_failed"] = first["allreduce_failed"] or again["allreduce_failed"]
            first["problems"] += again["problems"] + found
            slow += found
    return failed_if(slow)


def _form_groups(play: Play, run: Run) -> None:
    """Give each node that asks for the all-reduce across nodes its group and rank."""
    for members in allreduce_groups.form(run.ready_nodes()):
        if len(members) > 1:
            ranks.give(play, members)
        else:
            members[0].add_problems(problem("allreduce_untested", "No other working node in this run has the same image"))


def compare(play: Play, run: Run) -> Outcome:
    """Take the probe's results. Order another probe where they leave a doubt, and once they do not, the all-reduce across nodes."""
    suspects, outcome = [node for node in run.ready_nodes() if node.to_probe_again], Outcome()
    if suspects:
        outcome = _judge_slow(run, suspects)
    else:
        results.take_probes(run)
        if _order_second_pulls(run):
            orders.arrange_pulls(play, run)
            return {}
        run.problems += [_mended(version) for version in run.versions() if version.has_suspect_copy and damage.has_computed(version)]
        measured = [node for node in run.nodes.values() if node.lead.result]
        if not measured:
            return nothing_to_do("Nothing was measured.")
        _find_suspects(play, run, measured)
    if not any(node.to_probe_again for node in run.ready_nodes()):
        _form_groups(play, run)
    return outcome


def _judge_transport(members: list[Host]) -> None:
    """Warn where NCCL fell back to TCP, although every member has RDMA. Gloo knows nothing else."""
    if not all(network.active(node.facts["accelerator"].get("ports", [])) for node in members):
        return
    for node in members:
        if node.network and node.network["library"] == "nccl" and "tcp" in (node.network.get("transport") or ""):
            node.add_problems(problem("rdma_unused", f"The all-reduce across nodes used {node.network['transport']}"))


def _alike(members: list[Host]) -> list[list[str]]:
    """Split a group by hardware, since only pairs of like nodes can be compared."""
    kinds = defaultdict(list)
    for node in members:
        if node.network:
            kinds[hardware(node.facts["accelerator"]), len(node.lead.deployment["spec"]["units"])].append(node.name)
    return list(kinds.values())


def _judge_groups(run: Run) -> Outcome:
    """Take the results of the all-reduce across nodes, name the ranks that did not join, and find the nodes to measure in pairs."""
    groups = ranks.take(run)
    for members, passed in groups:
        for host, result in passed.items():
            run.nodes[host].network = {"nodes": len(members), **result}
        _judge_transport(members)
    run.agenda.pair_groups = [hosts for members, _passed in groups for hosts in _alike(members) if pairs.rounds_for(len(hosts))]
    problems = [each for members, _passed in groups for node in members for each in node.lead.problems]
    return failed_if(problems)


def _form_pairs(play: Play, run: Run) -> bool:
    """Pair the slowest nodes with the fastest, for the next round. Return whether there is one."""
    run.agenda.pair_round += 1
    formed = []
    for hosts in run.agenda.pair_groups:
        if run.agenda.pair_round <= pairs.rounds_for(len(hosts)):
            formed += pairs.next_pairs({host: run.nodes[host].partners for host in hosts if run.nodes[host].lead.ready})
    for pair in formed:
        ranks.give(play, [run.nodes[host] for host in pair])
    return bool(formed)


def _judge_link(run: Run, node: Host, against_pairs: Comparison | None) -> Problem | None:
    if not node.network:
        return None
    if any(node.partners.values()):
        node.network["pair_gbps"] = max(node.partners.values())
    measured = rates.between_nodes(entries.entry(node, now=""))
    if not measured:
        return None
    failed = (
        [against_pairs]
        if against_pairs
        else verdicts.failed_comparisons(measured, {}, run.state.history(node.name)["rates"], node.settings)
    )
    if not failed:
        return None
    node.network["slow"] = True
    how = f" at best, with {' and '.join(node.partners)}" if node.partners else ""
    found = verdicts.slow_problem("Its ", rates.NETWORK, measured.rate, failed[0], node.settings.slow_is_error, how)
    is_direct = "pci" in node.network and "tcp" not in node.network.get("transport", "")  # TCP goes through the host's memory.
    causes = link_causes.of_network(node.network["pci"]) if is_direct else []
    found = link_causes.explained(found, causes + link_causes.of_firmware(node.odd_firmware, node.odd_firmware))
    node.add_network_problems(found)
    return found


def _judge_links(run: Run) -> Outcome:
    """Name the nodes whose all-reduce with another node is slow, against the other pairs or against their own past."""
    against_pairs: dict[str, Comparison] = {}
    for hosts in run.agenda.pair_groups:
        nodes = [run.nodes[host] for host in hosts]
        against_pairs.update(pairs.slow_nodes({node.name: node.partners for node in nodes}, {node.name: node.settings for node in nodes}))
    found = [_judge_link(run, node, against_pairs.get(node.name)) for node in run.nodes.values()]
    return failed_if([each for each in found if each])


def judge_allreduce(play: Play, run: Run) -> Outcome:
    """Take the all-reduce that has just run: first that of whole groups, and then rounds of pairs. After the last, name the slow links."""
    outcomes = []
    if run.agenda.pair_round:
        ranks.take_pairs(run)
    else:
        outcomes.append(_judge_groups(run))
    if not _form_pairs(play, run):
        outcomes.append(_judge_links(run))
    return together(outcomes)
