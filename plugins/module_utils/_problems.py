"""Makes and raises problems. _problem_table.py lists them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from ._problem_table import ERROR, IGNORABLE, OF_HARDWARE, OF_HEALTH, OF_IMAGE, TOPICS, WARNING
from ._types import Card, DeviceResult, Problem, Unit

__all__ = [
    "CODES", "COMPUTED", "ERROR", "IGNORABLE", "OF_HEALTH", "WARNING", "Failure",
    "category_of", "errors", "of_card", "of_device", "place_of", "problem", "status_of", "subject_of", "with_place_from_message",
    "without_ignored",
]  # fmt: skip

CODES = {code: entry for topic in TOPICS.values() for code, entry in topic.items()}
# The statuses of a device that computed correctly.
COMPUTED = ("pass", "warn")


def category_of(code: str) -> str:
    """Say what a problem with this code usually blames: hardware, image or setup."""
    if code in OF_HARDWARE:
        return "hardware"
    return "image" if code in OF_IMAGE else "setup"


def problem(code: str, message: str, remedy: str | None = None, severity: str | None = None) -> Problem:
    """Make a problem. It has the usual remedy and severity of its code, unless others are given."""
    usual_severity, _meaning, usual_remedy = CODES[code]
    return {
        "code": code,
        "severity": severity or usual_severity,
        "category": category_of(code),
        "message": message,
        "remedy": remedy or usual_remedy,
        "device": None,
        "pci_address": None,
    }


def of_device(device: Unit | DeviceResult, found: Problem) -> Problem:
    return {**found, "device": device["device"], "pci_address": device["pci_address"]}


def of_card(card: Card, found: Problem) -> Problem:
    return {**found, "pci_address": card["pci_address"]}


def place_of(subject: Problem | Unit | DeviceResult) -> str | None:
    """Return a card's address, or the name of a device that has none. cuda:1 becomes cuda:0 when another card drops out."""
    return subject["pci_address"] or subject["device"]


def subject_of(found: Problem) -> tuple[str, str | None]:
    """Return what stays the same when a problem is found again. Its message may have other numbers."""
    return found["code"], place_of(found)


def with_place_from_message(stored: Problem) -> Problem:
    """Migrate a stored problem of release 1.1 or before, which had its device only at the start of its message."""
    named = re.match(r"(?:(cpu|(?:cuda|hpu):[0-9]+)\b)?(?: \()?([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7](?!,))?", stored["message"])
    return stored if "device" in stored or not named else {**stored, "device": named[1], "pci_address": named[2]}


def errors(problems: Iterable[Problem]) -> list[Problem]:
    """Return the problems that are errors, without the warnings."""
    return [each for each in problems if each["severity"] == ERROR]


def status_of(problems: Collection[Problem], devices: Iterable[DeviceResult] | None = None) -> str:
    """Sum problems up as fail, untested, warn or pass. Give the devices where one of them has to have computed."""
    if errors(problems):
        return "fail"
    if devices is not None and not any(device["status"] in COMPUTED for device in devices):
        return "untested"
    return "warn" if problems else "pass"


def without_ignored(problems: Iterable[Problem], ignore_checks: Collection[str]) -> list[Problem]:
    """Drop the warnings that the admin has asked not to see. An error of the hardware is never dropped."""
    return [each for each in problems if each["severity"] == ERROR or each["code"] not in IGNORABLE or each["code"] not in ignore_checks]


class Failure(Exception):
    """A problem that ends the step in hand. It is always an error."""

    def __init__(self, code: str, message: str, remedy: str | None = None) -> None:
        super().__init__(message)
        self.problem = problem(code, message, remedy, ERROR)

    @classmethod
    def of(cls, entry: Problem) -> Failure:
        """Make an exception of a problem that was found earlier."""
        failure = cls(entry["code"], entry["message"], entry["remedy"])
        failure.problem.update({"device": entry.get("device"), "pci_address": entry.get("pci_address")})
        return failure
