"""Finds a node's accelerators: PCI says what is present, and each vendor's driver says what is usable."""

from __future__ import annotations

from collections.abc import Collection

from .._problems import problem
from .._system.host import Host, PciFunction
from .._types import Accelerator, Card
from .base import Findings, Vendor, addresses
from .known import VENDORS

VGA_CLASS = "0300"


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


def _state(cards: list[Card], any_bound: bool) -> str:
    if all(card["usable"] for card in cards):
        return "ready"
    if any(card["usable"] for card in cards):
        return "degraded"
    return "broken" if any_bound else "no_driver"


def _detect_vendor(host: Host, vendor: Vendor, functions: list[PciFunction]) -> Accelerator:
    cards = _cards_on_bus(vendor, functions)
    bound = [card for card in cards if card["driver"] in vendor.drivers]
    findings = vendor.inspect(host, bound) if bound else Findings()

    # Only the driver can tell that a card with an unlisted id is integrated graphics.
    cards = [card for card in cards if not card.get("integrated")]
    for card in cards:
        card["model"] = card["model"] or f"{vendor.title} device {card['pci_id']}"

    unbound = [card for card in cards if card["driver"] not in vendor.drivers]
    any_bound = len(unbound) < len(cards)
    if unbound:
        code = "device_unbound" if any_bound else "no_driver"
        where = ", ".join(f"{card['pci_address']} ({card['driver'] or 'no driver'})" for card in unbound)
        findings.problems.append(problem(code, f"Not bound to the {vendor.drivers[0]} driver: {where}"))
    return {
        "vendor": vendor.name,
        "state": _state(cards, any_bound),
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
    return len(compute_cards), accelerator["state"] != "no_driver", len(cards)


def detect(host: Host, vendor: str | None = None, ignore: Collection[str] = ()) -> Accelerator:
    """Return the node's accelerators. vendor overrides the choice; cards at the addresses in ignore are left out."""
    functions = [function for function in host.pci_functions() if function.address not in ignore]
    if vendor:
        return _detect_vendor(host, VENDORS[vendor], functions)

    candidates = [_detect_vendor(host, each, functions) for each in VENDORS.values()]
    present = [candidate for candidate in candidates if candidate["devices"]]
    if not present:
        return _detect_vendor(host, VENDORS["cpu"], [])

    chosen = max(present, key=_rank)
    for other in present:
        if other is not chosen:
            unused = f"{other['vendor']} cards at {addresses(other['devices'])} are not used or tested"
            message = f"This node is treated as {chosen['vendor']}; its {unused}"
            chosen["problems"].append(problem("mixed_vendors", message))
            chosen["devices"] += other["devices"]
    return chosen
