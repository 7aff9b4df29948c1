"""The one rule for a node's open findings: each stays until the test that found it reaches its device and passes. All pure.

The reports, the exit status, the metrics, draining and pytorch-run all read the list that this rule keeps. A card that
computed wrongly looks well to a check that only reads its counters, and a busy card shows nothing at all.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from .._problems import ERROR, place_of, subject_of, without_ignored
from .._types import Check, DeviceResult, Finding, Pass, Problem, Unit

HEALTH, SMOKE, FULL, BURN_IN, NETWORK = "health", "smoke", "full", "burn-in", "network"
RUN = "run"  # what only a playbook does: the comparison of rates, and the all-reduce within the node
TESTS = (HEALTH, SMOKE, FULL, BURN_IN, NETWORK, RUN)
SETTINGS_FOR = {FULL: "pytorch_verify_level=full", BURN_IN: "pytorch_burn_in=600", NETWORK: "pytorch_verify_network=true"}
# What the PCI bus shows to every look, with no help from a driver.
OF_THE_BUS = ("no_driver", "device_unbound", "device_missing", "accelerator_gone")


class Exemptions(Protocol):
    """The settings by which an admin takes a card or a warning out of the verdict."""

    @property
    def vendor(self) -> str: ...

    @property
    def ignore_devices(self) -> list[str]: ...

    @property
    def ignore_checks(self) -> list[str]: ...


def key_of(finding: Finding) -> str:
    """Return what tells a finding from all others of its node, past ones too."""
    return f"{finding['code']} {place_of(finding) or '-'} {finding['found_at']}"


def in_order(tests: Iterable[str]) -> list[str]:
    """Return each test once. full includes smoke."""
    given = set(tests)
    return [test for test in TESTS if test in given and not (test == SMOKE and FULL in given)]


def _kind(finding: Finding) -> tuple[object, ...]:
    """Return what is equal for a finding that comes again. A bad card is bad in every image."""
    return *subject_of(finding), finding["category"], None if finding["category"] == "hardware" else finding["image"]


def _joined(findings: Iterable[Finding]) -> list[Finding]:
    """Make one of those of a kind. It has the first's time, the last's words, and the tests of all."""
    by_kind: dict[tuple[object, ...], Finding] = {}
    for each in findings:
        first = by_kind.get(_kind(each), each)
        by_kind[_kind(each)] = {
            **each,
            "found_at": first["found_at"],
            "tests": in_order([*first["tests"], *each["tests"]]),
            "evidence": each["evidence"] or first["evidence"],
            "drains": first["drains"] or each["drains"],
        }
    return list(by_kind.values())


def merged(on_node: list[Finding], ended: list[str], remembered: list[Finding]) -> list[Finding]:
    """Add to a node's list what it has lost, or was never told. ended are the keys of those that it has seen pass."""
    accounted_for = {*ended, *map(key_of, on_node)}
    return _joined([*on_node, *(each for each in remembered if key_of(each) not in accounted_for)])


def located(finding: Finding, devices: Sequence[Unit] | Sequence[DeviceResult]) -> Finding:
    """Return a finding with the place that its card has now. It follows a card that was moved, and else stays with the slot."""
    uuid = finding["evidence"]["uuid"] if finding["evidence"] else None
    for device in devices:
        if uuid and uuid in (device["uuid"], device.get("card_uuid")) and device["pci_address"] != finding["pci_address"]:
            return {**finding, "pci_address": device["pci_address"], "device": device["device"]}
    return finding


def _is_exempt(finding: Finding, settings: Exemptions) -> bool:
    """Such a finding rests. It counts again if its card is taken back into use."""
    address = finding["pci_address"]
    return address in settings.ignore_devices or (address is not None and settings.vendor == "cpu")


def in_force(findings: list[Finding], devices: list[DeviceResult], settings: Exemptions) -> list[Finding]:
    """Return the findings that count for the node's verdict."""
    placed = [located(each, devices) for each in findings]
    return [each for each in placed if not _is_exempt(each, settings) and without_ignored([each], settings.ignore_checks)]


def _covers(passed: Pass, finding: Finding, check: Check) -> bool:
    is_in_other_image = passed["image"] not in (None, finding["image"]) and finding["image"] in check["images"]
    if is_in_other_image:
        return False
    place = place_of(finding)
    if place in map(place_of, check["devices"]):
        return place in passed["places"]
    return passed["is_whole"]  # It is of the whole node, or of a card whose successor is in another slot.


def _is_over(finding: Finding, check: Check, settings: Exemptions) -> bool:
    if finding["code"] in OF_THE_BUS:
        return any(each["test"] == HEALTH for each in check["passes"])
    if finding["category"] != "hardware" and finding["image"] not in (None, *check["images"]):
        return True  # It has gone with its image.
    if finding["code"] == "usage_unknown" and ("device_busy", place_of(finding)) in map(subject_of, check["remarks"]):
        return True  # The tool answers again.
    if _is_exempt(finding, settings):
        return False
    passed = {each["test"] for each in check["passes"] if _covers(each, finding, check)}
    return set(finding["tests"]) <= passed


def after(findings: list[Finding], check: Check, settings: Exemptions) -> list[Finding]:
    """Return the list after a check. Nothing else ends a finding."""
    found_again = set(map(_kind, check["findings"]))
    staying = [each for each in findings if _kind(each) in found_again or not _is_over(located(each, check["devices"]), check, settings)]
    return _joined([*staying, *check["findings"]])


def how_to_end(finding: Finding) -> str:
    if finding["tests"] == [HEALTH]:
        return "To look again, run verify.yml, or pytorch-run --check --level=health as root. The vendor's tool must answer."
    options = "".join(f" -e {SETTINGS_FOR[test]}" for test in finding["tests"] if test in SETTINGS_FOR)
    return f"To test again, run pytorch.yml{options}"


def reminders(findings: list[Finding], fresh: list[Problem]) -> list[Problem]:
    """Return a problem for each open finding that is not among the problems that were found just now.

    A finding of the hardware is still told if the same has happened again with nothing to show that the card is to blame.
    """

    def is_said(finding: Finding) -> bool:
        again = [each for each in fresh if subject_of(each) == subject_of(finding) and each["severity"] == finding["severity"]]
        return any(each["category"] == "hardware" or finding["category"] != "hardware" for each in again)

    return [
        {
            "code": each["code"],
            "severity": each["severity"],
            "category": each["category"],
            "message": f"{each['message']} (open since {each['found_at']})",
            "remedy": f"{each['remedy']} {how_to_end(each)}",
            "device": each["device"],
            "pci_address": each["pci_address"],
        }
        for each in findings
        if not is_said(each)
    ]


def against(unit: Unit, findings: list[Finding], image: str) -> Finding | None:
    """Return the finding for which users do not get a unit in this image. One bad partition condemns its whole card."""
    for each in findings:
        if place_of(each) == place_of(unit) and each["severity"] == ERROR:
            computed_wrongly = each["code"] == "wrong_result" and (each["drains"] or each["image"] == image)
            # A CPU that timed out or ran out of memory must not close its node to everybody.
            if computed_wrongly or (each["drains"] and unit["pci_address"]):
                return each
    return None
