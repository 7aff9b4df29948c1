"""Finds the slow link between the cards of a node. All pure.

The links of a healthy node differ tenfold. So a pair is compared only with the same pair on like nodes, with its own past, and
with the node's other pairs that have the same kind of path.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping

from ...module_utils._node import link_causes
from ...module_utils._node.link_causes import REMEDY, Pair
from ...module_utils._problems import ERROR, of_device, problem
from ...module_utils._system.probing import label
from ...module_utils._types import Links, ProbeResult, Problem
from .._settings.groups import NodeSettings
from .._state.records import ReportEntry
from .._state.suspicion import Comparison, Suspicion
from . import rates, verdicts
from .oddities import Fleet
from .rates import LINK, LINK_THROUGH_HOST, Link
from .verdicts import Norm, RateHistory

Norms = dict[Hashable, Norm]
CODE = "slow_link"


def _norms(keyed: Iterable[tuple[Hashable, float]]) -> Norms:
    groups = defaultdict(list)
    for key, rate in keyed:
        groups[key].append(rate)
    return {key: Norm.of(values) for key, values in groups.items() if len(values) >= verdicts.FEWEST_PEERS}


def _build(entry: ReportEntry) -> Hashable:
    """Return what like nodes have in common. The addresses stand for the chassis. Some nodes are sold without bridges."""
    addresses = " ".join(sorted({device["pci_address"] or "" for device in entry["devices"]}))
    has_own_links = any(path["route"] in ("direct", "fabric") for path in entry["links"]["paths"])
    return entry["accelerator"], entry["cpu"], rates.tested_digest(entry), addresses, has_own_links


def peer_norms(fleet: Fleet) -> Norms:
    """Return the norm of each pair that enough like nodes have."""
    builds = {host: _build(entry) for host, entry in fleet.items() if "links" in entry}
    return _norms(((build, link.addresses), link.rate) for host, build in builds.items() for link in rates.links(fleet[host]))


def _comparisons(link: Link, same_pair: Norm | None, same_path: Norm | None, past: list[float], settings: NodeSettings) -> list[Comparison]:
    """Return all that a link can be compared with, the most telling first."""
    route = link.path["route"]
    # Without peer access, a rate depends on where the host's memory happens to be.
    name = LINK if link.path["peer_access"] else LINK_THROUGH_HOST
    found = list(same_pair.comparisons(CODE, name, "this pair on like nodes", settings)) if same_pair else []
    # PCIe has differences that a node does not show, so there like nodes know better what a pair can reach.
    if same_path and (route == "direct" or (route in ("switch", "cpu") and not same_pair)):
        found += same_path.comparisons(CODE, LINK_THROUGH_HOST if route == "cpu" else name, "the node's pairs with such a path", settings)
    return [*found, verdicts.against_history(CODE, name, past, settings)] if past else found


def suspicions(entry: ReportEntry, norms: Norms, earlier: RateHistory, settings: NodeSettings) -> list[Suspicion]:
    """Return a suspicion for each of the node's links that is too slow."""
    if "links" not in entry:
        return []
    models = {device["device"]: device["model"] for device in entry["devices"]}
    kinds = [(link, (link.path["name"], *map(models.get, link.pair))) for link in rates.links(entry)]
    build, own_norms, found = _build(entry), _norms((kind, link.rate) for link, kind in kinds), []
    for link, kind in kinds:
        known = _comparisons(link, norms.get((build, link.addresses)), own_norms.get(kind), earlier.get(link.history_key, []), settings)
        failed = [comparison for comparison in known if link.rate < comparison.floor]
        if failed:
            found.append(Suspicion(rates.ALLREDUCE, LINK, failed, link.pair))
    return found


def _still_slow(first: Links, suspected: list[Suspicion], again: Links) -> dict[Pair, Comparison]:
    """Give each suspect the better of its two rates. One that could not be measured again is not accused."""
    slow = {}
    for suspicion in suspected:
        if not suspicion.pair or not set(suspicion.pair) <= set(again["devices"]):
            continue
        source, target = map(first["devices"].index, suspicion.pair)
        row, column = map(again["devices"].index, suspicion.pair)
        repeated = again["gbps"][row][column]
        if repeated is None:
            continue
        best = first["gbps"][source][target] = max(first["gbps"][source][target] or 0, repeated)
        failed = [comparison for comparison in suspicion.failed if best < comparison.floor]
        if failed:
            slow[source, target] = failed[0]
    return slow


def _shares(links: Links, slow: set[Pair]) -> Iterator[tuple[int | None, set[Pair]]]:
    """Yield each card that is slow with all others in at least one direction, with its slow pairs, and then the rest.

    A card stands out only if a third of the others' pairs are not slow. So of two cards, neither does.
    """
    places, rest = range(len(links["devices"])), set(slow)
    for card in places:
        own, others = {pair for pair in rest if card in pair}, [other for other in places if other != card]
        is_all = all((card, other) in slow for other in others) or all((other, card) in slow for other in others)
        of_others = set(itertools.permutations(others, 2))
        if is_all and own and 3 * len(of_others - slow) >= len(of_others) > 0:
            rest -= own
            yield card, own
    if rest:
        yield None, rest


def _figures(links: Links, slow: Mapping[Pair, Comparison]) -> str:
    """Describe the slowest of these pairs."""
    measured = {(source, target): links["gbps"][source][target] or 0 for source, target in sorted(slow)}
    worst = min(measured, key=lambda pair: measured[pair] / slow[pair].expected)
    how = f" at best of two over {link_causes.pairs_of(links)[worst]['name']}"
    return f"{'down to ' if len(slow) > 1 else ''}{verdicts.shortfall_text(LINK, measured[worst], slow[worst], how)}"


def _causes(links: Links, pairs: Iterable[Pair], cards: Iterable[int], odd_firmware: Mapping[str, str]) -> list[link_causes.Cause]:
    listed, devices = list(pairs), [links["devices"][card] for card in sorted(set(cards))]
    return link_causes.of_peer_access(links, listed) + link_causes.of_bus(links, listed) + link_causes.of_firmware(odd_firmware, devices)


def accuse(
    first: ProbeResult, suspected: list[Suspicion], again: ProbeResult, odd_firmware: Mapping[str, str], is_error: bool
) -> list[Problem]:
    """Return a problem for each card whose links are all slow, and one for the other slow pairs. This updates first."""
    if "links" not in first or "links" not in again:
        return []
    links, by_name = first["links"], {device["device"]: device for device in first["devices"]}
    slow, problems = _still_slow(links, suspected, again["links"]), []
    if slow:
        links["slow"] = [list(pair) for pair in sorted(slow)]
    devices = [by_name[name] for name in links["devices"]]
    for card, pairs in _shares(links, set(slow)):
        figures, severity = _figures(links, {pair: slow[pair] for pair in pairs}), ERROR if is_error else None
        if card is None:
            named = link_causes.pair_names(pairs, list(map(label, devices)))
            found = problem(CODE, f"Copies {named} are slow: {figures}", REMEDY, severity)
        else:
            device = devices[card]
            device["status"] = "fail" if is_error or device["status"] == "fail" else "warn"
            device["slow"] = [*device.get("slow", []), "links"]
            found = of_device(device, problem(CODE, f"{label(device)}: copies with all other cards are slow: {figures}", REMEDY, severity))
        cards = itertools.chain(*pairs) if card is None else [card]
        problems.append(link_causes.explained(found, _causes(links, pairs, cards, odd_firmware), links))
    return problems


def explained(found: Problem, result: ProbeResult, odd_firmware: Mapping[str, str]) -> Problem:
    """Add what can explain it to a problem of all of a node's devices together."""
    links = result.get("links")
    of_bus = link_causes.of_bus(links, link_causes.pairs_of(links)) if links else []
    return link_causes.explained(found, of_bus + link_causes.of_firmware(odd_firmware, odd_firmware), links)
