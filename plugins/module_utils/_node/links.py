"""The copies between a node's cards: runs links.py, and turns what it printed into a matrix and its problems."""

from __future__ import annotations

from typing import TypedDict

from .._problems import problem
from .._system import probing
from .._system.host import Host
from .._types import LinkPath, Links, Problem, Unit
from . import link_causes, pci_settings, slurm, topology
from .container import Runner
from .link_causes import REMEDY, Pair

# torch.hpu.set_device binds a process to one card, in Intel's gaudi-pytorch-bridge.
NOT_FOR_VENDOR = "with this vendor, a process has only one card"
NOT_FOR_PARTITIONS = "they are measured only between whole cards, and not between partitions such as MIG instances"


class _Pair(TypedDict, total=False):
    source: int
    target: int
    peer_access: bool
    gbps: float
    wrong: str  # instead of a rate


class _Printed(TypedDict, total=False):
    """What links.py prints. An error keeps the pairs from before it."""

    pairs: list[_Pair]
    error: probing.ScriptError
    output: str
    copying: _Pair  # the one at which the error came


def _blank(cards: list[Unit]) -> Links:
    return {
        "devices": [card["device"] for card in cards],
        "pci_addresses": [card["pci_address"] or "" for card in cards],
        "gbps": [[None] * len(cards) for _card in cards],
        "path": [[None] * len(cards) for _card in cards],
        "paths": [],
    }


def _enter(links: Links, pair: Pair, way: topology.Way, peer_access: bool, gbps: float | None) -> None:
    path: LinkPath = {"name": way.name, "route": way.route, "peer_access": peer_access}
    if path not in links["paths"]:
        links["paths"].append(path)
    source, target = pair
    links["gbps"][source][target], links["path"][source][target] = gbps, links["paths"].index(path)
    if gbps is None:
        links.setdefault("broken", []).append([source, target])


def _wrong(labels: list[str], wrong: dict[Pair, str]) -> Problem:
    """It names no device: each card has computed correctly, and only a test of all of them together can end it."""
    message = f"Copies {link_causes.pair_names(wrong, labels)} are wrong: {wrong[min(wrong)]}"
    return problem("wrong_result", message, REMEDY)


def _with_causes(links: Links, pairs: list[Pair], found: Problem) -> Problem:
    """A setting that is known to lose or hang such traffic takes the blame from the hardware. Whole clusters share it."""
    causes = link_causes.of_bus(links, pairs) if found["category"] == "hardware" else []
    if set(causes) - {link_causes.ACS_UNREAD}:
        found = {**found, "category": "setup"}
    return link_causes.explained(found, causes, links)


def _measure(runner: Runner, cards: list[Unit], timeout: float, host: Host) -> tuple[Links, list[Problem]]:
    spec, links, labels = runner.deployment["spec"], _blank(cards), [probing.label(card) for card in cards]
    outcome = runner.run("links.py", probing.request(spec, cards, timeout=timeout), timeout, host_network=False)
    if runner.slurm_job and slurm.stayed_busy(outcome):
        return _blank([]), [problem("device_busy", "A Slurm job took the node before the copies between its cards could run")]
    records: list[_Printed] = probing.parse(outcome.stdout)
    if not records:
        return _blank([]), [probing.explain(spec, "Copies between the cards", outcome.output, "allreduce_failed")]

    record, problems, ways = records[0], [], topology.ways_between(host, spec["backend"], cards)
    pci = pci_settings.read(host, links["pci_addresses"])
    if pci:
        links["pci"] = pci
    tried = {(each["source"], each["target"]): each for each in record.get("pairs", [])}
    for pair, each in tried.items():
        _enter(links, pair, ways[pair], each["peer_access"], each.get("gbps"))
    wrong = {pair: each["wrong"] for pair, each in tried.items() if "wrong" in each}
    if wrong:
        problems.append(_with_causes(links, list(wrong), _wrong(labels, wrong)))
    if "error" in record:
        copying = record.get("copying", {})
        stuck = [(copying["source"], copying["target"])] if copying else []
        for pair in stuck:
            _enter(links, pair, ways[pair], copying["peer_access"], None)
        doing = f"Copies {link_causes.pair_names(stuck, labels) or 'between the cards'}"
        found = probing.explain(spec, doing, f"{record.get('output', '')}\n{record['error']['message']}", "allreduce_failed")
        if stuck and found["code"] == "allreduce_failed":
            found["remedy"] = REMEDY
        problems.append(_with_causes(links, stuck, found))
    return links, problems


def between_cards(runner: Runner, passed: list[Unit], timeout: float, host: Host) -> tuple[Links, list[Problem]]:
    """Measure the copies between the whole cards among two or more units, or say why there are none."""
    if runner.deployment["spec"]["backend"] not in topology.OWN_LINKS:
        return {**_blank([]), "left_out": NOT_FOR_VENDOR}, []
    cards = [unit for unit in passed if not unit["partition"]]
    links, problems = _measure(runner, cards, timeout, host) if len(cards) > 1 else (_blank([]), [])
    if cards != passed:
        links["left_out"] = NOT_FOR_PARTITIONS
    return links, problems


def explained_by(links: Links, found: Problem) -> Problem:
    """Add to a problem of the all-reduce what can explain it. Where all copies were right, the bus is no excuse for a wrong sum."""
    if "broken" in links and found["code"] in ("wrong_result", "allreduce_failed"):
        return _with_causes(links, [(pair[0], pair[1]) for pair in links["broken"]], found)
    if found["code"] == "allreduce_failed":
        return link_causes.explained(found, link_causes.of_bus(links, link_causes.pairs_of(links)), links)
    return found
