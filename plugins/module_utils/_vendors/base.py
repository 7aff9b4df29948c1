"""What a vendor provides, and the helpers that vendors share."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._health.judging import card_name
from .._health.rules import Signs
from .._problems import errors, of_card, problem
from .._system.host import Host, PciFunction
from .._system.kernel_log import Line
from .._system.signatures import VendorSignatures
from .._types import Card, EngineFacts, ImageTraits, LaunchSpec, Problem, Signals, Support, Unit

VGA_CLASS = "0300"


@dataclass(frozen=True)
class Product:
    """What PCI ids alone say of a card."""

    model: str = ""  # empty if the id is not in the vendor's table
    arch: str | None = None
    virtual: bool = False


@dataclass(frozen=True)
class Toolkit:
    """What a build of PyTorch for a vendor's cards is compiled with."""

    title: str  # such as CUDA
    variable: str  # states its version, in an image's environment and in what examine.py prints
    torch_key: str  # states it in a TorchBuild
    prefixes: tuple[str, ...]  # of the variables that describe a host's own copy, as CUDA_HOME does. They stay outside a container.


@dataclass(frozen=True)
class Packaging:
    """How PyTorch for a vendor's cards comes as wheels and conda packages."""

    pattern: str  # of its builds' names, such as cu126
    word: str  # in an environment's name, and in the build string of a conda package
    size: float  # bytes in the hub while an environment is built
    in_conda: bool = True
    on_pypi: bool = True


@dataclass(frozen=True)
class Peak:
    """What a healthy card of one model can reach.

    The figures come from Stas Bekman's "Machine Learning Engineering" (compute/accelerator), unless a table names another source.
    """

    device_ids: str  # on the PCI bus, separated by spaces
    tflops: tuple[float | None, ...]  # dense, in float32, tf32, bfloat16 and float16; None where there is no figure
    share: float = 0.6  # the best measured bf16 matmul over the peak. This one is assumed where none is published.


@dataclass
class Findings:
    """What the driver says beyond the cards themselves."""

    driver_version: str | None = None
    problems: list[Problem] = field(default_factory=list)
    has_signals: bool = True  # False if the tool that tells the cards' health gave none

    def reject(self, cards: list[Card], code: str, why: str) -> None:
        """Mark cards unusable, and give each the problem. They share its message, so that reports print it once."""
        found = problem(code, f"{card_name(cards[0]) if len(cards) == 1 else addresses(cards)}: {why}")
        for card in cards:
            card["usable"] = False
            self.problems.append(of_card(card, found))


def addresses(cards: list[Card]) -> str:
    """List the cards' PCI addresses, for a message."""
    return ", ".join(card["pci_address"] for card in cards)


def add_identity(card: Card, serial: str | None, part_number: str | None, firmware: str | None) -> None:
    """Add what is known of these to a card's record. Cards without a serial number may show zeros."""
    if serial and serial.strip("0"):
        card["serial"] = serial
    if part_number:
        card["part_number"] = part_number
    if firmware:
        card["firmware"] = firmware


def missing_device_files(needed: list[str], support: Support) -> list[Problem]:
    """Return a problem if the node lacks any of these device files."""
    absent = [path for path in needed if path not in support["groups"]]
    if not absent:
        return []
    return [problem("device_node_missing", f"Absent on the node itself: {', '.join(absent)}")]


def new_spec(backend: str, units: list[Unit] | None = None) -> LaunchSpec:
    """Return a launch spec that asks for nothing yet. LaunchSpec explains the fields."""
    return {
        "backend": backend,
        "units": units or [],
        "devices": [],
        "groups": [],
        "env": {},
        "env_without_devices": {},
        "gpus": None,
        "runtime": None,
        "capabilities": [],
        "security_options": [],
        "privileged": False,
        "host_ipc": False,
        "host_network": False,
        "path": [],
        "selector_variable": None,
        "grant_variables": [],
        "hints": {},
    }


def new_unit(device: str, card: Card | None = None) -> Unit:
    """Return a unit with the card's identity, for the vendor to complete. Unit explains the fields."""
    return {
        "device": device,
        "pci_address": card["pci_address"] if card else None,
        "pci_id": card["pci_id"] if card else None,
        "uuid": card["uuid"] if card else None,
        "card_uuid": card["uuid"] if card else None,
        "model": card["model"] if card else None,
        "number": 0,
        "partition": None,
        "id": None,
        "selector": None,
        "files": [],
        "gate": None,
    }


def without_devices(spec: LaunchSpec) -> LaunchSpec:
    """Return a spec that keeps the site's choices and the network adapters, and has no unit."""
    return {
        **new_spec("cpu"),
        "env": spec["env_without_devices"],
        "shm_size": spec["shm_size"],
        "engine_args": spec["engine_args"],
        "rdma": spec.get("rdma", []),
        "memlock": spec.get("memlock", False),
    }


def cpu_unit(cpu_name: str) -> Unit:
    """Return the unit that stands for all of a node's CPUs."""
    return {**new_unit("cpu"), "model": cpu_name}


class Vendor:
    """A maker of accelerators, and all that is particular to it. known.py lists them.

    Methods that take a host look at the node. The others are pure, so the controller calls them too.
    """

    name = ""
    title = ""
    pci_vendor = ""
    drivers: tuple[str, ...] = ()  # the kernel drivers under which a card is usable
    toolkit: Toolkit | None = None
    packaging: Packaging | None = None
    monitor = ""  # the program that shows a researcher how busy a card is
    images: tuple[str, ...] = ()  # the catalog "current", best first
    omnia_images: tuple[str, ...] = ()  # Source of all: the "Setup PyTorch" page of Dell Omnia 1.7.
    name_fields: tuple[str, ...] = ()  # that complete_name() fills in
    peaks: tuple[Peak, ...] = ()
    signs = Signs()
    signatures: VendorSignatures = {}
    own_adapters: tuple[str, ...] = ()  # the prefixes of the RDMA adapters that its cards show for their own ports
    device_variables: tuple[str, ...] = ()  # that choose its devices, other than those named *_VISIBLE_DEVICES or *_VISIBLE_MODULES

    def identify(self, function: PciFunction) -> Product | None:
        """Return what one of this vendor's PCI functions is, or None if it is no accelerator."""
        return None

    def off_bus(self, host: Host) -> list[PciFunction]:
        """Return the cards that the driver offers, for a node whose PCI bus shows none of this vendor's."""
        return []

    def unserved(self, host: Host) -> list[str]:
        """Describe the accelerators of this vendor that we cannot use, on a node where no card was found."""
        return []

    def keeps_its_lanes(self, card: Card) -> bool:
        """Say whether a card keeps its PCIe link at full width while it is idle, so that a narrow link is a sign."""
        return True

    def judge_switches(self, lines: list[Line]) -> list[Problem]:
        """Return the problems of the switches between the cards, from the driver's lines of the kernel's log."""
        return []

    def names_in_log(self, card: Card) -> list[str]:
        """Return the texts by which the kernel's log names a card. NVIDIA leaves out the function of its address."""
        return [card["pci_address"].rpartition(".")[0]]

    def signals_in_log(self, card: Card, own_lines: list[Line], lines: list[Line]) -> Signals:
        """Return the signals that only many lines of the log give together. lines are the driver's for the whole node."""
        return {}

    def judge_network(self, host: Host, cards: list[Card]) -> list[Problem]:
        """Return what keeps the cards from using the node's RDMA ports, of which some are active."""
        return []

    def as_numbered_now(self, host: Host, spec: LaunchSpec) -> LaunchSpec:
        """Return a stored spec with the numbers and files that its units have since the last boot."""
        return spec

    def without_numbers(self, spec: LaunchSpec) -> LaunchSpec:
        """Return a spec without what as_numbered_now() looks up, for comparing."""
        return spec

    def can_reduce(self, joining: int, total: int) -> bool:
        """Say whether so many of a node's units can join an all-reduce within it."""
        return True

    def inspect(self, host: Host, cards: list[Card]) -> Findings:
        """Ask the driver about the cards that are bound to it, and complete their records in place."""
        return Findings()

    def support(self, host: Host, cards: list[Card], engine: EngineFacts) -> Support:
        """Find what the node has for passing these cards to containers."""
        return {}

    def prepare(self, host: Host, cards: list[Card], engine: EngineFacts, check: bool) -> bool:
        """Install what support() finds missing, unless check is set. Returns whether anything was missing."""
        return False

    def busy(self, host: Host, units: list[Unit]) -> dict[str, str]:
        """Return device -> who is using it."""
        return {}

    def name_templates(self, template: str, driver_version: str | None) -> list[str]:
        """Return a template of an image's name, and then any other under which the driver's image may be published."""
        return [template]

    def complete_name(self, template: str, driver_version: str | None) -> str:
        """Fill in the parts of an image's name that depend on the node's driver."""
        return template

    def judge(self, cards: list[Card], driver_version: str | None, image: ImageTraits) -> list[Problem]:
        """Return the problems with running an image on these cards."""
        return []

    def builds(self, cards: list[Card], driver_version: str | None, wheels: bool, torch: str = "") -> list[str]:
        """Return the builds of PyTorch's wheels, or else of its conda packages, that fit these cards, best first.

        torch is the version that is wanted, for builds that only later ones have.
        """
        return []

    def judge_pypi(self, cards: list[Card], driver_version: str | None, torch: str) -> list[Problem]:
        """Return the problems with running PyPI's build of this version of PyTorch, as far as they are known beforehand."""
        return []

    def fits(self, cards: list[Card], driver_version: str | None, **env: str) -> bool:
        """Return whether an image with these variables, such as CUDA_VERSION, would run on these cards."""
        return not errors(self.judge(cards, driver_version, {"name": "", "env": env}))

    def launch(
        self, cards: list[Card], support: Support, engine: EngineFacts, cpu_name: str, omnia_flags: bool
    ) -> tuple[LaunchSpec, list[Problem]]:
        """Return the launch spec for these usable cards, and whatever stands in its way.

        cards is empty if the admin forced this vendor on a node where none was found. omnia_flags asks for the wide
        privileges that Omnia gives, in place of the least that work.
        """
        raise NotImplementedError
