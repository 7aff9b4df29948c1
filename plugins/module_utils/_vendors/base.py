"""What a vendor provides, and the records that vendors share."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._problems import errors, problem
from .._system.host import Host, PciFunction
from .._system.numbers import Record


@dataclass
class Findings:
    """What the driver says beyond the cards themselves."""

    driver_version: str | None = None
    problems: list[Record] = field(default_factory=list)

    def reject(self, cards: list[Record], code: str, why: str) -> None:
        """Mark cards unusable, naming them."""
        for card in cards:
            card["usable"] = False
        self.problems.append(problem(code, f"{addresses(cards)}: {why}"))


def addresses(cards: list[Record]) -> str:
    return ", ".join(card["pci_address"] for card in cards)


def new_spec(backend: str, **values: object) -> Record:
    """A launch spec: what a container needs, in terms that belong to no engine."""
    return {
        "backend": backend,  # cpu, cuda, rocm or hpu
        "units": [],  # see new_unit
        "devices": [],  # device files that all units share
        "groups": [],  # numeric, because engines look names up in the image
        "env": {},
        "env_without_devices": {},  # for a container that was granted none
        "gpus": None,  # {method: hook | cdi, kind, all} where the engine injects the devices
        "runtime": None,  # {name, path, variable} of an OCI runtime that injects those listed in variable
        "capabilities": [],
        "security_options": [],
        "privileged": False,
        "host_ipc": False,
        "host_network": False,
        "path": [],  # folders that the engine needs on its PATH
        "selector_variable": None,  # confines one process in the container to the units that it lists
        "grant_variables": [],  # where a scheduler lists the devices that it granted
        "hints": {},  # problem code -> facts that explain it on this node
        **values,
    }


def new_unit(device: str, card: Record, **values: object) -> Record:
    """One thing to test and to grant: a card, or a partition of one."""
    return {
        "device": device,
        "pci_address": card.get("pci_address"),
        "pci_id": card.get("pci_id"),
        "uuid": card.get("uuid"),
        "card_uuid": card.get("uuid"),
        "model": card.get("model"),
        "number": 0,  # as the vendor's tools and schedulers count this node's devices
        "partition": None,
        "id": None,  # its name for the hook, CDI or runtime
        "selector": None,  # its name in selector_variable; None for its place among the container's units
        "files": [],  # device files to pass
        "gate": None,  # a device file that only those who were granted the unit may open
        **values,
    }


class Vendor:
    """The defaults describe a node without accelerators."""

    name = "cpu"
    title = "CPU"
    pci_vendor = ""
    drivers: tuple[str, ...] = ()

    def card(self, function: PciFunction) -> Record | None:
        """What the PCI ids alone say of a function (model, arch), or None if it is no accelerator."""
        return None

    def inspect(self, host: Host, cards: list[Record]) -> Findings:
        """Ask the driver about the cards that it holds, and complete their records."""
        return Findings()

    def support(self, host: Host, cards: list[Record], engine: Record) -> Record:
        """Facts on what the node has for passing these cards to containers."""
        return {}

    def prepare(self, host: Host, cards: list[Record], engine: Record, check: bool) -> bool:
        """Install what support() finds missing. Returns whether anything was."""
        return False

    def busy(self, host: Host, units: list[Record]) -> dict[str, str]:
        """Device -> who is using it."""
        return {}

    def complete_name(self, template: str, facts: Record) -> str:
        """Fill in the parts of an image's name that depend on the node."""
        return template

    def judge(self, cards: list[Record], driver_version: str | None, image: Record) -> list[Record]:
        """Problems with running the image (name, env) on these cards."""
        return []

    def builds(self, cards: list[Record], driver_version: str | None, wheels: bool) -> list[str]:
        """The builds of PyTorch's wheels, or else of its conda packages, that fit these cards, best first."""
        return ["cpu"] if self.name == "cpu" else []

    def fits(self, cards: list[Record], driver_version: str | None, **env: str) -> bool:
        return not errors(self.judge(cards, driver_version, {"name": "", "env": env}))

    def launch(self, cards: list[Record], facts: Record, omnia_flags: bool) -> tuple[Record, list[Record]]:
        """The launch spec for these usable cards, and whatever stands in its way."""
        return new_spec("cpu", units=[new_unit("cpu", {"model": facts["cpu"]})]), []
