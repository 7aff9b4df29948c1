"""A machine's /sys, /proc and /dev, read through a prefix, and its vendor tools."""

from __future__ import annotations

import os
import platform
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from . import process


@dataclass(frozen=True)
class PciFunction:
    address: str
    vendor_id: str
    device_id: str
    class_id: str
    driver: str | None


def platform_name() -> str:
    """As OCI images name it."""
    return "linux/" + {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def short_name() -> str:
    return socket.gethostname().partition(".")[0]


def pci_address(text: str | None) -> str | None:
    """An address as sysfs spells it. nvidia-smi uses capitals and an eight-digit domain."""
    found = re.search(r"([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", (text or "").lower())
    return f"{int(found[1], 16):04x}:{found[2]}" if found else None


@dataclass(frozen=True)
class Host:
    sysroot: str = "/"
    timeout: float = 30

    def path(self, path: str) -> Path:
        return Path(self.sysroot, path.lstrip("/"))

    def exists(self, path: str) -> bool:
        return os.path.exists(self.path(path))

    def read(self, path: str) -> str:
        """Empty where the file is absent or refuses: sysfs does both."""
        try:
            return self.path(path).read_text(errors="replace").strip()
        except OSError:
            return ""

    def names(self, folder: str, pattern: str = ".*") -> list[str]:
        """A folder's entries, with 2 before 10."""
        try:
            found = [name for name in os.listdir(self.path(folder)) if re.fullmatch(pattern, name)]
        except OSError:
            return []
        return sorted(found, key=lambda name: (len(name), name))

    def link(self, path: str) -> str:
        try:
            return os.readlink(self.path(path))
        except OSError:
            return ""

    def process_fields(self, pid: int | str) -> list[str]:
        """Those of /proc/PID/stat after the program's name, which may hold anything: state, parent and so on. Empty if it is gone."""
        return self.read(f"/proc/{pid}/stat").rpartition(")")[2].split()

    def groups(self, paths: list[str]) -> dict[str, int]:
        """The owning group of each device file that exists."""
        return {path: self.path(path).stat().st_gid for path in paths if self.exists(path)}

    def tool(self, name: str, *arguments: str) -> process.Outcome | None:
        """None if the tool is not installed."""
        path = process.which(name)
        return process.run([path, *arguments], self.timeout) if path else None

    def pci_functions(self) -> list[PciFunction]:
        """Without the SR-IOV functions that this host derives from its own cards. A guest's are cards to it."""
        functions = []
        for address in sorted(self.names("/sys/bus/pci/devices")):
            folder = f"/sys/bus/pci/devices/{address}"
            if not self.link(f"{folder}/physfn"):
                vendor, device, kind = (self.read(f"{folder}/{name}").lower()[2:6] for name in ("vendor", "device", "class"))
                functions.append(PciFunction(address, vendor, device, kind, os.path.basename(self.link(f"{folder}/driver")) or None))
        return functions
