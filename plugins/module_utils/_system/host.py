"""A machine's /sys, /proc and /dev, read through a prefix, and its vendor tools."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

from . import process
from .numbers import number_in

PCI_DEVICES = "/sys/bus/pci/devices"


@dataclass(frozen=True)
class PciFunction:
    """An entry of /sys/bus/pci/devices. The ids are four lower-case hex digits."""

    address: str
    vendor_id: str
    device_id: str
    class_id: str
    driver: str | None


def platform_name() -> str:
    """Return this machine's platform as OCI images name it, such as linux/amd64."""
    machine = platform.machine()
    return "linux/" + {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)


def short_name() -> str:
    """Return this host's name without its domain."""
    return socket.gethostname().partition(".")[0]


def machine_id() -> str:
    """Return what tells this running machine from any other, until it reboots.

    Nodes that boot one image share /etc/machine-id. Containers share a boot id, but each has its own root.
    """
    root = os.stat("/")
    parts = Host().read("/proc/sys/kernel/random/boot_id"), socket.gethostname(), root.st_dev, root.st_ino
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def hardware_id() -> str:
    """Return what tells this machine from one with a copy of its disk. Only root can read it, and not every firmware has it."""
    return hashlib.sha256(Host().read("/sys/class/dmi/id/product_uuid").encode()).hexdigest()[:16]


def launcher_python() -> str:
    """Return the Python for pytorch-run: the system's if it is 3.9 or later, and else the one that runs this.

    The system's comes first because Ansible's may be in a virtual environment that other users cannot read.
    """
    system = "/usr/bin/python3"
    if os.path.realpath(system) == os.path.realpath(sys.executable):
        return system
    new_enough = process.run([system, "-c", "import sys; sys.exit(sys.version_info < (3, 9))"], 30).ok
    return system if new_enough else sys.executable


def pci_address(text: str | None) -> str | None:
    """Return the PCI address in text as sysfs spells it. nvidia-smi uses capitals and an eight-digit domain."""
    found = re.search(r"([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", (text or "").lower())
    return f"{int(found[1], 16):04x}:{found[2]}" if found else None


@dataclass(frozen=True)
class Host:
    """Reads a machine without changing it. Tests point sysroot at a simulated one."""

    sysroot: str = "/"
    timeout: float = 30  # for a vendor's tool

    def path(self, path: str) -> Path:
        return Path(self.sysroot, path.lstrip("/"))

    def exists(self, path: str) -> bool:
        return os.path.exists(self.path(path))

    def read(self, path: str) -> str:
        """Return a file's stripped text. Empty if it is absent or refuses to be read: sysfs does both."""
        try:
            return self.path(path).read_text(errors="replace").strip()
        except OSError:
            return ""

    def register(self, path: str, offset: int, size: int) -> int | None:
        """Return a little-endian number in a binary file, if it can be read. Nothing around it is, since sysfs asks the hardware."""
        try:
            with open(self.path(path), "rb", buffering=0) as file:
                found = os.pread(file.fileno(), size, offset)
        except OSError:
            return None
        return int.from_bytes(found, "little") if len(found) == size else None

    def names(self, folder: str, pattern: str = ".*") -> list[str]:
        """Return a folder's entries that match pattern, with 2 before 10. Empty if there is no such folder."""
        try:
            found = [name for name in os.listdir(self.path(folder)) if re.fullmatch(pattern, name)]
        except OSError:
            return []
        return sorted(found, key=lambda name: (len(name), name))

    def link(self, path: str) -> str:
        """Return a symbolic link's target. Empty if path is no link."""
        try:
            return os.readlink(self.path(path))
        except OSError:
            return ""

    def process_fields(self, pid: int | str) -> list[str]:
        """Return the fields of /proc/PID/stat from the state on: state, parent and so on. Empty if it is gone.

        The program's name comes before them, and may hold anything.
        """
        return self.read(f"/proc/{pid}/stat").rpartition(")")[2].split()

    def children(self) -> list[int]:
        """Return the processes that this one has started."""
        own_pid = str(os.getpid())
        return [int(pid) for pid in self.names("/proc", "[0-9]+") if self.process_fields(pid)[1:2] == [own_pid]]

    def groups(self, paths: list[str]) -> dict[str, int]:
        """Return device file -> its owning group, for those that exist."""
        return {path: self.path(path).stat().st_gid for path in paths if self.exists(path)}

    def tool(self, name: str, *arguments: str) -> process.Outcome | None:
        """Run a vendor's tool. Returns None if it is not installed."""
        path = process.which(name)
        return process.run([path, *arguments], self.timeout) if path else None

    def pci_functions(self) -> list[PciFunction]:
        """List the PCI functions, but for the SR-IOV ones that this host derives from its own cards.

        A guest's virtual functions stay, since to the guest they are cards.
        """
        functions = []
        for address in sorted(self.names(PCI_DEVICES)):
            folder = f"{PCI_DEVICES}/{address}"
            if self.link(f"{folder}/physfn"):
                continue
            function = PciFunction(
                address=address,
                vendor_id=self._pci_id(f"{folder}/vendor"),
                device_id=self._pci_id(f"{folder}/device"),
                class_id=self._pci_id(f"{folder}/class"),
                driver=os.path.basename(self.link(f"{folder}/driver")) or None,
            )
            functions.append(function)
        return functions

    def pci_way(self, address: str) -> list[str]:
        """Return the addresses on the way from the CPU to a card: its root port first, and itself last."""
        card = Path(os.path.realpath(self.path(f"{PCI_DEVICES}/{address}")))
        return [name for name in card.parts if pci_address(name) == name]

    def link_widths(self, address: str) -> tuple[int | None, int | None]:
        """Return the narrowest PCIe link between a card and the CPU, and the widest that all of that way could be.

        A card may have a switch of its own, behind which its link always looks whole.
        """
        way = [f"{PCI_DEVICES}/{each}" for each in self.pci_way(address)]

        def narrowest(name: str) -> int | None:
            widths = [number_in(self.read(f"{folder}/{name}")) or 0 for folder in way]
            return min((width for width in widths if 0 < width <= 32), default=None)  # Virtual bridges say 0 or 255.

        return narrowest("current_link_width"), narrowest("max_link_width")

    def _pci_id(self, path: str) -> str:
        """Return the four hex digits after 0x. That drops a class's last two, its programming interface."""
        return self.read(path).lower()[2:6]
