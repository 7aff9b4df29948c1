"""Decides whether a crash, a hang or a doubtful result is the card's fault. All pure.

A fault in an image, in a driver or in the node's limits ends the probe in the same ways as a sick card does. So a crash
starts as a problem of the setup, which drains nothing, and becomes one of the hardware only with evidence against its card.
"""

from __future__ import annotations

import re

from .._problems import COMPUTED, ERROR, of_device, problem
from .._types import DeviceResult, Problem

# A wrong result starts as a problem of the setup only if a bug in a kernel can cause it as well.
IN_DOUBT = ("device_crashed", "device_hung", "wrong_result")
# The signs of a card's health that can explain a crash. Heat or a narrow link only slows it down.
SIGNS = ("device_lost", "memory_failed", "reset_needed", "ecc_errors", "driver_errors")
# The words of the counters that no reset clears. They may be years old.
LIFELONG = r"in its life|have been (remapped|retired)"
# SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGPIPE, SIGTERM, SIGXCPU and SIGXFSZ hit one process and spare the next, whatever their cards.
FROM_OUTSIDE = r"killed by signal (1|2|3|9|13|15|24|25)\b"
# PyTorch only warns of a card that it was not built for, and goes on. Where another image has passed, more follows the signal.
CRASH_AFTER_A_WARNING = r"not compatible with the current PyTorch.*its process was killed by signal (6|7|11) \([^)]*\)$"
# cudaErrorContained also comes from a peer's memory that has gone, as when another rank has died.
PEER_OR_CARD = r"over nvlink or a hardware error|cudaErrorContained|CUDA_ERROR_CONTAINED"

MEND_THE_CARD = "Look for the card's address in dmesg, reset it, and run the vendor's diagnostics. If this comes back, have it replaced."


def is_in_doubt(found: Problem) -> bool:
    """Tell whether a problem may be the card's fault, although nothing has shown that yet."""
    return found["code"] in IN_DOUBT and found["category"] == "setup"


def _like_devices(device: DeviceResult, devices: list[DeviceResult]) -> list[DeviceResult]:
    """Return the devices of the same kind on the node's other cards."""

    def kind(each: DeviceResult) -> tuple[object, ...]:
        return each.get("pci_id"), each["model"], each.get("partition")

    return [each for each in devices if each["pci_address"] not in (None, device["pci_address"]) and kind(each) == kind(device)]


def _cards(devices: list[DeviceResult]) -> set[str | None]:
    return {each["pci_address"] for each in devices}


def _signs(address: str | None, of_health: list[Problem]) -> list[Problem]:
    own = [each for each in of_health if each["pci_address"] == address and each["code"] in SIGNS]
    return [each for each in own if not all(re.search(LIFELONG, words) for words in each["message"].split("; "))]


def _had_time_to_spare(device: DeviceResult, timeout: float) -> bool:
    """On a node that is slow all over, one card may just make it and the next not."""
    burn_in = device["burn_in"]["seconds"] if "burn_in" in device else 0
    return device.get("seconds", 0) - burn_in <= timeout / 2


def _with(found: Problem, known: str) -> Problem:
    return {**found, "message": f"{found['message']}. {known}"}


def _of_hardware(found: Problem, evidence: str) -> Problem:
    return {**_with(found, f"The card is to blame, since {evidence}"), "category": "hardware", "remedy": MEND_THE_CARD}


def _weighed_crash(found: Problem, passing: list[DeviceResult], crashing: list[DeviceResult], of_health: list[Problem]) -> Problem:
    """passing and crashing are the like devices of other cards."""
    signs = _signs(found["pci_address"], of_health)
    # A mere warning does not explain a crash that cards without one have too.
    is_shared = any(not _signs(address, of_health) for address in _cards(crashing))
    telling = [each["code"] for each in signs if each["severity"] == ERROR or not is_shared]
    if telling:
        return _of_hardware(found, f"its driver reports {' and '.join(telling)}")
    if re.search(FROM_OUTSIDE, found["message"]):
        return _with(found, "That signal comes from outside, and is no evidence against the card")
    if len(_cards(passing)) > len(_cards(crashing)):
        return _of_hardware(found, "like cards of this node pass in the same image")
    if crashing:
        return _with(found, "Like cards of this node fail too, which points to the image or the driver")
    return _with(found, "Nothing shows that the card is to blame: neither its driver nor a comparison with like cards")


def weighed(problems: list[Problem], devices: list[DeviceResult], of_health: list[Problem], timeout: float) -> list[Problem]:
    """Return the problems of one probe, each crash with the blame that the evidence allows.

    devices are as that probe left them, and timeout was its limit for each. of_health was read after it.
    """
    on_cards = {each["device"]: each for each in devices if each["pci_address"]}
    crashed = {each["device"] for each in problems if is_in_doubt(each) or re.search(CRASH_AFTER_A_WARNING, each["message"])}

    def weigh(found: Problem) -> Problem:
        if not found["device"] and found["code"] == "device_fault" and re.search(PEER_OR_CARD, found["message"]):
            return {**_with(found, "A rank that has died causes that too"), "category": "setup"}
        if found["device"] not in on_cards:  # A CPU's crash, or a whole container's, singles out no card.
            return found
        alike = _like_devices(on_cards[found["device"]], devices)
        passing = [each for each in alike if each["status"] in COMPUTED]
        crashing = [each for each in alike if each["device"] in crashed]
        if found["code"] == "arch_unsupported" and passing and re.search(CRASH_AFTER_A_WARNING, found["message"]):
            found = of_device(on_cards[found["device"]], problem("device_crashed", found["message"]))
        if not is_in_doubt(found):
            return found
        if found["code"] == "device_hung":
            passing = [each for each in passing if _had_time_to_spare(each, timeout)]
        return _weighed_crash(found, passing, crashing, of_health)

    return [weigh(each) for each in problems]
