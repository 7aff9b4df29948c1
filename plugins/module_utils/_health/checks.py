"""Puts a check together: which tests have passed where, and which of the problems are findings. All pure."""

from __future__ import annotations

import time
from collections.abc import Sequence

from .._problems import COMPUTED, ERROR, OF_HEALTH, place_of, subject_of
from .._types import Accelerator, Check, DeviceResult, Finding, Problem
from .blame import is_in_doubt
from .findings import BURN_IN, FULL, HEALTH, RUN, SMOKE, in_order

# With one of these, the devices that were tested are not all that the node ought to have.
OF_ABSENT_CARDS = ("device_missing", "accelerator_gone")


def timestamp(seconds: float | None = None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def finding(found: Problem, tests: Sequence[str], found_at: str, image: str | None = None) -> Finding:
    drains = found["category"] == "hardware" and found["severity"] == ERROR
    return {**found, "tests": in_order(tests), "image": image, "found_at": found_at, "evidence": None, "drains": drains}


def is_lasting(found: Problem) -> bool:
    """Tell whether a test's problem becomes a finding. Other warnings, such as of a busy device, say nothing of tomorrow."""
    return found["severity"] == ERROR or found["category"] == "hardware"


def _places(devices: list[DeviceResult], passed: list[DeviceResult]) -> list[str]:
    """Return the places at which every device has passed. A card may have several."""
    others = {place_of(device) for device in devices if device not in passed}
    return sorted({place_of(device) or "" for device in passed} - others)


def _tests_to_end(found: Problem, devices: list[DeviceResult], level: str, burned_in: bool, allreduce_failed: bool) -> list[str]:
    """Return the tests that would find a problem of the probe again."""
    own = [device for device in devices if device["device"] == found["device"]]
    if allreduce_failed and not place_of(found):
        return [FULL, RUN]
    if found["category"] != "hardware" and not is_in_doubt(found):
        return [level if any(device["matmul_tflops"] for device in own) else SMOKE]  # What fails at the start does so at any level.
    tests = [level]
    if burned_in and (found["severity"] == ERROR or found["code"].startswith("slow_")):
        tests.append(BURN_IN)
    if found["code"].startswith("slow_against_") or found["code"] == "slow_link":
        tests.append(RUN)
    return [*tests, HEALTH] if found["code"] in OF_HEALTH else tests


class Checking:
    """Collects a check, one test after the other. devices are all of the node's, with their evidence."""

    def __init__(self, devices: list[DeviceResult], images: list[str]) -> None:
        self.check: Check = {"passes": [], "findings": [], "remarks": [], "devices": devices, "images": images}
        self.now, self.has_all_cards = timestamp(), True

    def passed(self, test: str, places: list[str], is_whole: bool, image: str | None = None) -> None:
        self.check["passes"].append({"test": test, "image": image, "places": places, "is_whole": is_whole and self.has_all_cards})

    def passed_everywhere(self, test: str) -> None:
        self.passed(test, _places(self.check["devices"], self.check["devices"]), is_whole=True)

    def found(self, found: Problem, tests: Sequence[str], image: str | None = None, may_drain: bool = True) -> None:
        new = finding(found, tests, self.now, image)
        of_card = [device for device in self.check["devices"] if "evidence" in device and place_of(device) == place_of(found)]
        new["evidence"] = of_card[0]["evidence"] if of_card else None
        new["drains"] = new["drains"] and may_drain
        self.check["findings"].append(new)

    def remark(self, *problems: Problem) -> None:
        """Add those of the problems that are no findings."""
        subjects = set(map(subject_of, self.check["findings"]))
        self.check["remarks"] += [each for each in problems if subject_of(each) not in subjects and each not in self.check["remarks"]]

    def add_health(self, accelerator: Accelerator, problems: list[Problem]) -> None:
        """Add a look at the cards. It has reached only those whose driver told their signals."""
        self.has_all_cards = not any(each["code"] in OF_ABSENT_CARDS for each in problems)
        cards = [card for card in accelerator["devices"] if card["vendor"] == accelerator["vendor"]]
        read = [card["pci_address"] for card in cards if card.get("health_read")]
        self.passed(HEALTH, read, is_whole=len(read) == len(cards))
        for each in problems:
            if each["category"] == "hardware":
                self.found(each, [HEALTH])
        self.remark(*problems)

    def add_probe(
        self,
        devices: list[DeviceResult],
        problems: list[Problem],
        image: str,
        level: str,
        *,
        burned_in: bool = False,
        swept: bool = True,
        allreduce_failed: bool = False,
        may_drain: bool = True,
    ) -> None:
        """Add a probe in one image. Without its sweep of the memory, full proves only what smoke does."""
        passed = [device for device in devices if device["status"] in COMPUTED]
        places = _places(devices, passed)
        # Another vendor's card has no name, and is never tested.
        wanted = {place_of(device) for device in self.check["devices"] if device["device"] or device["status"] == "fail"}
        is_cut_short = any(each["code"] in ("device_busy", "allreduce_untested") for each in problems)
        is_whole = bool(places) and wanted <= set(places) and not is_cut_short
        for test in (SMOKE, FULL) if level == FULL and swept else (SMOKE,):
            self.passed(test, places, is_whole, image)
        if burned_in:
            self.passed(BURN_IN, places, is_whole)

        of_health = {subject_of(each) for each in self.check["findings"] if each["tests"] == [HEALTH]}
        for each in problems:
            if is_lasting(each) and subject_of(each) not in of_health:
                self.found(each, _tests_to_end(each, devices, level, burned_in, allreduce_failed), image, may_drain)
        self.remark(*problems)
