"""firewalld on the registry's host: whether it lets nodes in, and the one port that we open on request."""

from __future__ import annotations

import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from .._problems import Failure, problem
from .._system import fileio, process
from .._system.shapes import Shape
from .._types import Problem
from . import service

FORMAT = 2


class Opened(TypedDict):
    """firewall.json: the port that we have opened."""

    format: int
    zone: str
    port: int


@dataclass(frozen=True)
class Zone:
    name: str
    settings: dict[str, list[str]]  # such as ports and interfaces

    def admits(self, port: int) -> bool:
        """Tell whether it takes anything, or lists the port. A service or a rich rule may admit it too."""
        ranges = re.findall(r"([0-9]+)(?:-([0-9]+))?/tcp", " ".join(self.settings.get("ports", [])))
        return self.settings.get("target") == ["ACCEPT"] or any(int(low) <= port <= int(high or low) for low, high in ranges)


def parse_zones(text: str) -> list[Zone]:
    """Read the output of firewall-cmd --list-all-zones."""
    zones = []
    for name, body in re.findall(r"^(\S+).*\n((?:[ \t].*\n?)*)", text, re.MULTILINE):
        zones.append(Zone(name, {key: value.split() for key, value in re.findall(r"^ +([\w -]+):(.*)", body, re.MULTILINE)}))
    return zones


def _record() -> Path:
    return service.FOLDER / "firewall.json"


def _interface_of(name: str) -> str | None:
    """Return this host's interface that has the address of a name."""
    try:
        address = str(socket.getaddrinfo(name.strip("[]"), None)[0][4][0])
    except OSError:
        return None
    return next(iter(process.run(["ip", "-oneline", "address", "show", "to", address], 30).stdout.split()[1:2]), None)


def closed_zone(name: str, port: int) -> str | None:
    """Return the zone by which nodes come to this name, if firewalld runs and has the port closed there."""
    listed = process.run(["firewall-cmd", "--list-all-zones"], 60)
    if not listed.ok:
        return None
    zones, interface = parse_zones(listed.stdout), _interface_of(name)
    bound = [zone.name for zone in zones if interface in zone.settings.get("interfaces", [])]
    wanted = bound[0] if bound else service.run("Asking firewalld", "firewall-cmd", "--get-default-zone").strip()
    return next((zone.name for zone in zones if zone.name == wanted and not zone.admits(port)), None)


def _commands(change: str, zone: str, port: int) -> list[list[str]]:
    """Change the running and the stored rules each. A reload would drop those that container engines have added."""
    command = ["firewall-cmd", f"--zone={zone}", f"--{change}-port={port}/tcp"]
    return [command, [*command, "--permanent"]]


def warning(zone: str, port: int) -> Problem:
    line = " && ".join(" ".join(command) for command in _commands("add", zone, port))
    remedy = f"Set pytorch_registry_open_firewall=true, or run this on the registry host: {line}"
    return problem("port_closed", f"firewalld on the registry host does not list port {port} in its zone {zone}", remedy)


def opened() -> Opened | None:
    record: Opened | None = fileio.read_versioned(_record(), FORMAT)
    flaw = record and Shape(Opened).flaw(record)
    if flaw:
        raise Failure("bad_file", f"{_record()} is damaged: {flaw}")
    return record


def close(check: bool) -> list[str]:
    """Close the port that we have opened, if any, and return its name."""
    record = opened()
    if not record:
        return []
    if not check:
        if process.run(["firewall-cmd", "--state"], 60).ok:
            for command in _commands("remove", record["zone"], record["port"]):
                service.run("Closing the registry's port", *command)
        elif process.which("firewall-offline-cmd"):
            offline = ["firewall-offline-cmd", f"--zone={record['zone']}", f"--remove-port={record['port']}/tcp"]
            service.run("Closing the registry's port", *offline)
        _record().unlink()
    return [f"port {record['port']} in firewalld"]


def open_port(zone: str, port: int) -> None:
    """Open a port, in place of any that we opened before. It is recorded first, so that no interruption leaves it unaccounted for."""
    close(check=False)
    record: Opened = {"format": FORMAT, "zone": zone, "port": port}
    fileio.write(_record(), fileio.json_text(record))
    for command in _commands("add", zone, port):
        service.run("Opening the registry's port", *command)
