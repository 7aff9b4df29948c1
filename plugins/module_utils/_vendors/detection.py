"""Finds a node's accelerators: PCI says what is present, and each vendor's driver says what is usable and healthy."""

from __future__ import annotations

from collections.abc import Collection

from .._health import judging, network, refusals
from .._problems import WARNING, of_card, problem
from .._system import kernel_log
from .._system.host import Host, PciFunction
from .._system.kernel_log import Line
from .._types import Accelerator, Card, Problem
from .base import VGA_CLASS, Findings, Vendor, addresses
from .known import VENDORS
from .unserved import unused_accelerators


def _cards_on_bus(vendor: Vendor, functions: list[PciFunction]) -> list[Card]:
    """Return the vendor's cards, with only what PCI says of them."""
    cards: list[Card] = []
    for function in functions:
        product = vendor.identify(function) if function.vendor_id == vendor.pci_vendor else None
        if product is None:
            continue
        card: Card = {
            "vendor": vendor.name,
            "pci_address": function.address,
            "pci_id": f"{function.vendor_id}:{function.device_id}",
            "pci_class": function.class_id,
            "driver": function.driver,
            "uuid": None,
            "memory_mib": None,
            "usable": function.driver in vendor.drivers,
            "virtual": product.virtual,
            "partitions": [],
            "model": product.model,
            "arch": product.arch,
        }
        cards.append(card)
    return cards


def _state(cards: list[Card], has_driver: bool) -> str:
    if all(card["usable"] for card in cards):
        return "ready"
    if any(card["usable"] for card in cards):
        return "degraded"
    return "broken" if has_driver else "no_driver"


def _cards(host: Host, vendor: Vendor, functions: list[PciFunction], ignore: Collection[str]) -> list[Card]:
    cards = _cards_on_bus(vendor, functions) or [{**card, "off_bus": True} for card in _cards_on_bus(vendor, vendor.off_bus(host))]
    return [card for card in cards if card["pci_address"] not in ignore]


def _add_link_widths(host: Host, card: Card) -> None:
    signals = card.setdefault("signals", {})
    current, possible = host.link_widths(card["pci_address"])
    if current:
        by_driver = signals.get("link_width")
        signals["link_width"] = min(current, by_driver) if isinstance(by_driver, int) else current
    if possible:
        signals["slot_width"] = possible


def _judge_health(host: Host, vendor: Vendor, cards: list[Card], findings: Findings, log: list[Line]) -> None:
    """Apply the health rules. A card that the driver has rejected gets only its lines of the log, as evidence."""
    for card in cards:
        if vendor.keeps_its_lanes(card):
            _add_link_widths(host, card)
    lines = judging.relevant_lines(vendor.signs, log)
    findings.problems += vendor.judge_switches(lines)
    working = [card for card in cards if card["usable"]]
    for card in cards:
        names = vendor.names_in_log(card)
        own_lines = [line for line in lines if any(name in line.text for name in names)]
        if card["usable"]:
            card["health_read"] = findings.has_signals
            card.setdefault("signals", {}).update(vendor.signals_in_log(card, own_lines, lines))
            findings.problems += judging.judge_card(vendor.signs, card, working, own_lines)
        else:
            refusal = _refusal(vendor, card, log)
            if refusal:
                findings.problems = [_explained(each, card, refusal) for each in findings.problems]
                own_lines = sorted({*own_lines, *refusal.lines})
        judging.keep_lines(card, vendor.signs, own_lines)


def _refusal(vendor: Vendor, card: Card, log: list[Line]) -> refusals.Refusal | None:
    return refusals.find(vendor.signs.start, vendor.drivers[0], vendor.names_in_log(card), log)


def _explained(found: Problem, card: Card, refusal: refusals.Refusal) -> Problem:
    """Add the kernel's words to a problem which says only that this card cannot be reached."""
    if found["pci_address"] != card["pci_address"] or found["code"] not in ("device_lost", "tool_failed"):
        return found
    return of_card(card, problem(refusal.code, f"{found['message'].rstrip('.')}. {refusal.words}", refusal.remedy))


def _judge_unbound(vendor: Vendor, unbound: list[Card], any_bound: bool, log: list[Line]) -> list[Problem]:
    """A node may have a display card only for its screen. A compute card is there to be used."""
    where = ", ".join(f"{card['pci_address']} ({card['driver'] or 'no driver'})" for card in unbound)
    code, message = "device_unbound" if any_bound else "no_driver", f"Not bound to the {vendor.drivers[0]} driver: {where}"
    problems = []
    for card in unbound:
        for_display = not any_bound and card["pci_class"] == VGA_CLASS
        found = problem(code, message, severity=WARNING if for_display else None)
        refusal = None if card["driver"] else _refusal(vendor, card, log)  # Whoever gave it to another driver meant that.
        if refusal:
            judging.keep_lines(card, vendor.signs, refusal.lines)
            words = f"{card['pci_address']} ({card['model']}): the {vendor.drivers[0]} driver refused it as it started. {refusal.words}"
            found = problem(code, words, refusal.remedy, WARNING) if for_display else problem(refusal.code, words, refusal.remedy)
        problems.append(of_card(card, found))
    return problems


def _detect_vendor(host: Host, vendor: Vendor, functions: list[PciFunction], ignore: Collection[str]) -> Accelerator:
    cards = _cards(host, vendor, functions, ignore)
    bound = [card for card in cards if card["driver"] in vendor.drivers]
    findings = vendor.inspect(host, bound) if bound else Findings()

    # Only the driver can tell that a card with an unlisted id is integrated graphics.
    cards = [card for card in cards if not card.get("integrated")]
    for card in cards:
        card["model"] = card["model"] or f"{vendor.title} device {card['pci_id']}"

    unbound = [card for card in cards if card["driver"] not in vendor.drivers]
    any_bound = len(unbound) < len(cards)
    log = kernel_log.read(host) if cards else []
    if any_bound:
        _judge_health(host, vendor, [card for card in cards if card["driver"] in vendor.drivers], findings, log)
    of_unbound = _judge_unbound(vendor, unbound, any_bound, log) if unbound else []
    findings.problems += of_unbound
    has_driver = any_bound or any(each["code"] != "no_driver" for each in of_unbound)
    return {
        "vendor": vendor.name,
        "state": _state(cards, has_driver),
        "driver_version": findings.driver_version,
        "devices": cards,
        "problems": findings.problems,
    }


def _rank(accelerator: Accelerator) -> tuple[int, bool, int]:
    """Order the vendors of a mixed node.

    Compute cards count first, so that a display card never wins just because their driver is gone.
    """
    cards = accelerator["devices"]
    compute_cards = [card for card in cards if card["pci_class"] != VGA_CLASS]
    any_bound = any(card["driver"] in VENDORS[card["vendor"]].drivers for card in cards)
    return len(compute_cards), any_bound, len(cards)


def _detect_cards(host: Host, vendor: str | None, ignore: Collection[str]) -> Accelerator:
    functions = host.pci_functions()
    if vendor:
        return _detect_vendor(host, VENDORS[vendor], functions, ignore)

    candidates = [_detect_vendor(host, each, functions, ignore) for each in VENDORS.values()]
    present = [candidate for candidate in candidates if candidate["devices"]]
    if not present:
        unused = unused_accelerators(host, [function for function in functions if function.address not in ignore])
        return {**_detect_vendor(host, VENDORS["cpu"], [], ignore), "problems": unused}

    chosen = max(present, key=_rank)
    for other in present:
        if other is not chosen:
            left_out = f"{other['vendor']} cards at {addresses(other['devices'])} are not used or tested"
            message = f"This node is treated as {chosen['vendor']}; its {left_out}"
            chosen["problems"].append(problem("mixed_vendors", message))
            chosen["devices"] += other["devices"]
    return chosen


def detect(host: Host, vendor: str | None = None, ignore: Collection[str] = ()) -> Accelerator:
    """Return the node's accelerators. vendor overrides the choice; cards at the addresses in ignore are left out."""
    accelerator = _detect_cards(host, vendor, ignore)
    ports = network.read_ports(host)
    if ports:
        accelerator["ports"] = ports
        accelerator["problems"] += network.judge_ports(ports)
    if network.active(ports):
        accelerator["problems"] += VENDORS[accelerator["vendor"]].judge_network(host, accelerator["devices"])
    return accelerator
