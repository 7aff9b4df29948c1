"""Reads the cards' health while the probe loads them, and once more afterwards. Load brings out faults that rest hides."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Collection, Iterator

from .._health import blame
from .._health.judging import without_repeats
from .._problems import IGNORABLE, without_ignored
from .._system.host import Host
from .._types import Accelerator, Deployment, DeviceResult, Problem
from .._vendors.detection import detect
from .evidence import with_evidence


class Watch:
    def __init__(self, host: Host, deployment: Deployment, ignore_checks: Collection[str]) -> None:
        self.host, self.vendor, self.ignore_checks = host, deployment["vendor"], ignore_checks
        self.addresses = {unit["pci_address"] for unit in deployment["spec"]["units"] if unit["pci_address"]}
        self.problems: list[Problem] = []
        self.hottest: dict[str | None, int] = {}  # by PCI address
        self.throttled: dict[str | None, set[str]] = {}

    def _read(self) -> Accelerator:
        """Take one reading. Cards that the deployment leaves out are not its concern."""
        accelerator = detect(self.host, self.vendor)
        for each in without_ignored(accelerator["problems"], self.ignore_checks):
            if each["pci_address"] in self.addresses or (each["code"] in IGNORABLE and not each["pci_address"]):
                self.problems = without_repeats([*self.problems, each])
        for card in accelerator["devices"]:
            address, signals = card["pci_address"], card.get("signals", {})
            temperature = signals.get("temperature")
            if isinstance(temperature, int):
                self.hottest[address] = max(temperature, self.hottest.get(address, temperature))
            reasons = {name for name, value in signals.items() if name.endswith("slowdown") and value == "Active"}
            self.throttled[address] = self.throttled.get(address, set()) | reasons
        return accelerator

    @contextlib.contextmanager
    def every(self, seconds: float) -> Iterator[None]:
        """Take readings for as long as the block runs."""
        done = threading.Event()

        def keep_reading() -> None:
            while self.addresses and not done.wait(seconds):
                self._read()

        reader = threading.Thread(target=keep_reading, daemon=True)
        reader.start()
        try:
            yield
        finally:
            done.set()
            reader.join()

    def conclude(self, devices: list[DeviceResult], problems: list[Problem], timeout: float) -> tuple[list[DeviceResult], list[Problem]]:
        """Take the last reading, and return the probe's devices and problems with all that was read. timeout is the probe's."""
        accelerator = self._read()
        for device in devices:
            address = device["pci_address"]
            if "burn_in" in device and address in self.throttled:
                device["burn_in"]["throttled"] = sorted(self.throttled[address])
            if "burn_in" in device and address in self.hottest:
                device["burn_in"]["hottest"] = self.hottest[address]
        problems = without_repeats([*blame.weighed(problems, devices, self.problems, timeout), *self.problems])
        return with_evidence(devices, accelerator, problems), problems
