"""Detection: PCI says what is present, and each vendor's driver says what is usable."""

from __future__ import annotations

from collections.abc import Collection

from .._problems import problem
from .._system.host import Host, PciFunction
from .._system.numbers import Record
from .base import Findings, Vendor, addresses
from .known import VENDORS

VGA = "0300"


def _cards(vendor: Vendor, functions: list[PciFunction]) -> list[Record]:
    return [
        {
            "vendor": vendor.name,
            "pci_address": function.address,
            "pci_id": f"{function.vendor_id}:{function.device_id}",
            "pci_class": function.class_id,
            "driver": function.driver,
            "uuid": None,
            "memory_mib": None,
            "usable": function.driver in vendor.drivers,
            "virtual": False,
            "partitions": [],
            **known,
        }
        for function in functions
        if function.vendor_id == vendor.pci_vendor and (known := vendor.card(function)) is not None
    ]


def _survey_vendor(host: Host, vendor: Vendor, functions: list[PciFunction]) -> Record:
    cards = _cards(vendor, functions)
    held = [card for card in cards if card["usable"]]
    findings = vendor.inspect(host, held) if held else Findings()
    cards, held = ([card for card in group if not card.get("integrated")] for group in (cards, held))
    for card in cards:
        card["model"] = card["model"] or f"{vendor.title} device {card['pci_id']}"
    if loose := [card for card in cards if card not in held]:
        where = ", ".join(f"{card['pci_address']} ({card['driver'] or 'no driver'})" for card in loose)
        findings.problems.append(
            problem("device_unbound" if held else "no_driver", f"Not bound to the {vendor.drivers[0]} driver: {where}")
        )
    usable = sum(card["usable"] for card in cards)
    state = "ready" if usable == len(cards) else "degraded" if usable else "broken" if held else "no_driver"
    return {
        "vendor": vendor.name,
        "state": state,
        "driver_version": findings.driver_version,
        "devices": cards,
        "problems": findings.problems,
    }


def _rank(survey: Record) -> tuple[int, bool, int]:
    """Compute cards count first, so that a display card never wins just because their driver is gone."""
    cards = survey["devices"]
    return sum(card["pci_class"] != VGA for card in cards), survey["state"] != "no_driver", len(cards)


def detect(host: Host, vendor: str | None = None, ignore: Collection[str] = ()) -> Record:
    """The accelerator facts. vendor overrides the choice; cards at the addresses in ignore do not exist."""
    functions = [function for function in host.pci_functions() if function.address not in ignore]
    if vendor:
        return _survey_vendor(host, VENDORS[vendor], functions)
    surveys = [survey for each in VENDORS.values() if (survey := _survey_vendor(host, each, functions))["devices"]]
    if not surveys:
        return _survey_vendor(host, VENDORS["cpu"], [])
    chosen = max(surveys, key=_rank)
    for other in surveys:
        if other is not chosen:
            unused = f"{other['vendor']} cards at {addresses(other['devices'])} are not used or tested"
            chosen["problems"].append(problem("mixed_vendors", f"This node is treated as {chosen['vendor']}; its {unused}"))
            chosen["devices"] += other["devices"]
    return chosen
