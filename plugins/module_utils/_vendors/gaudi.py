"""Intel Gaudi accelerators."""

from __future__ import annotations

import csv
import os
import re
from dataclasses import dataclass

from .._problems import Failure, problem
from .._system.diagnosis import last_words
from .._system.host import Host, PciFunction, pci_address
from .._system.kernel_log import Line
from .._system.numbers import dotted, number_in, version_of
from .._system.process import which
from .._types import Card, EngineFacts, ImageTraits, LaunchSpec, Problem, Signals, Support, Unit
from . import gaudi_health, gaudi_ports
from .base import Findings, Peak, Product, Vendor, add_identity, missing_device_files, new_spec, new_unit
from .gaudi_errors import SIGNATURES

# PCI device id -> generation. Goya (0001) cannot train. Sources: pci.ids; the habanalabs driver.
CARDS = {"1000": "gaudi", "1010": "gaudi", "1020": "gaudi2", "1021": "gaudi2", "1060": "gaudi3", "1063": "gaudi3"}
PEAKS = (
    Peak("1020", (None, None, 432, None), 0.97),  # Gaudi2
    Peak("1060", (229, 459, 1677, 459), 0.74),  # Gaudi3
)
IMAGE = "vault.habana.ai/gaudi-docker/{version}/{os}/habanalabs/pytorch-installer-{torch}:latest"
# Gaudi software release -> the PyTorch in its image. Sources: HabanaAI's Setup_and_Install; vllm-gaudi's Dockerfiles.
TORCH: dict[tuple[int, ...], str] = {
    (1, 17): "2.3.1", (1, 18): "2.4.0", (1, 19): "2.5.1", (1, 20): "2.6.0", (1, 21): "2.6.0", (1, 22): "2.7.1", (1, 23): "2.9.0",
    (1, 24, 0): "2.10.0", (1, 24, 1): "2.11.0",
}  # fmt: skip
# Release -> the PyTorch in a second name of its image. Source: the "Setup PyTorch" page of Dell Omnia 1.7.
OTHER_TORCH: dict[tuple[int, ...], str] = {(1, 17, 1): "2.4.0"}
QUERY = "index,name,bus_id,driver_version,uuid,module_id,memory.total"
# Signal -> hl-smi's field.
SIGNALS = {
    "dram_uncorrectable_ever": "ecc.errors.uncorrected.aggregate.total",
    "dram_uncorrectable": "ecc.errors.uncorrected.volatile.total",
    "temperature": "temperature.aip",
}
# A healthy card's status in sysfs, in lower case. The second follows every job.
HEALTHY = ("operational", "in reset after device release")


@dataclass(frozen=True)
class Layout:
    """Where a generation of the driver puts a card's files."""

    sysfs_class: str
    prefix: str  # of a card's name there, before its index
    compute_file: str
    control_file: str

    def device_files(self, index: int) -> list[str]:
        return [self.compute_file.format(index), self.control_file.format(index)]


CURRENT_LAYOUT = Layout("/sys/class/accel", "accel", "/dev/accel/accel{}", "/dev/accel/accel_controlD{}")
OLD_LAYOUT = Layout("/sys/class/habanalabs", "hl", "/dev/hl{}", "/dev/hl_controlD{}")


@dataclass(frozen=True)
class SmiRow:
    """What hl-smi says of a card."""

    index: int | None = None
    name: str | None = None
    driver_version: str | None = None
    uuid: str | None = None
    module_id: str | None = None
    memory_mib: int | None = None


@dataclass(frozen=True)
class SysfsEntry:
    """What sysfs says of a card. A text is empty where it says nothing."""

    index: int | None = None
    layout: Layout = CURRENT_LAYOUT
    status: str = ""
    driver_version: str = ""
    module_id: str = ""
    device_type: str = ""


def _cells_by_card(text: str) -> dict[str, dict[str, str]]:
    """Return PCI address -> field -> value, from hl-smi's CSV with a header. Empty for any other format."""
    lines = text.splitlines()
    header = next((number for number, line in enumerate(lines) if "bus_id" in line), len(lines))
    try:
        table = list(csv.DictReader(lines[header:], skipinitialspace=True))
    except csv.Error:
        return {}
    rows = {}
    for cells in table:
        # A column's name may end in its unit: "memory.total [MiB]".
        values = {key.partition(" [")[0]: cell.strip() for key, cell in cells.items() if key and cell and cell != "N/A"}
        address = pci_address(values.get("bus_id"))
        if address:
            rows[address] = values
    return rows


def parse_hl_smi(text: str) -> dict[str, SmiRow]:
    """Return PCI address -> row, from the answer to QUERY."""
    return {
        address: SmiRow(
            index=number_in(values.get("index")),
            name=values.get("name"),
            driver_version=values.get("driver_version"),
            uuid=values.get("uuid"),
            module_id=values.get("module_id"),
            memory_mib=number_in(values.get("memory.total")),
        )
        for address, values in _cells_by_card(text).items()
    }


def _add_health(host: Host, cards: list[Card]) -> None:
    """Add each card's serial number and signals. They are asked for apart, so that an hl-smi that lacks one still lists the cards."""
    answer = host.tool("hl-smi", "-Q", ",".join(["bus_id", "serial", *SIGNALS.values()]), "-f", "csv")
    rows = _cells_by_card(answer.stdout) if answer else {}
    for card in cards:
        values = rows.get(card["pci_address"], {})
        add_identity(card, values.get("serial"), None, None)
        numbers = {signal: number_in(values.get(field)) for signal, field in SIGNALS.items()}
        card["signals"] = {signal: number for signal, number in numbers.items() if number is not None}


def _attribute(host: Host, folder: str, name: str) -> str:
    return host.read(f"{folder}/device/{name}") or host.read(f"{folder}/{name}")


def _read_sysfs(host: Host) -> dict[str, SysfsEntry]:
    """Return PCI address -> entry. If a card is in both layouts, the current one counts."""
    entries = {}
    for layout in (OLD_LAYOUT, CURRENT_LAYOUT):
        for name in host.names(layout.sysfs_class, f"{layout.prefix}[0-9]+"):
            folder = f"{layout.sysfs_class}/{name}"
            address = pci_address(_attribute(host, folder, "pci_addr") or os.path.basename(host.link(f"{folder}/device")))
            if address:
                entries[address] = SysfsEntry(
                    index=number_in(name),
                    layout=layout,
                    status=_attribute(host, folder, "status"),
                    driver_version=_attribute(host, folder, "driver_ver"),
                    module_id=_attribute(host, folder, "module_id"),
                    device_type=_attribute(host, folder, "device_type"),
                )
    return entries


def _complete_card(card: Card, entry: SysfsEntry, row: SmiRow) -> None:
    """Add what sysfs and hl-smi say to a card's record."""
    index = row.index if entry.index is None else entry.index
    card["model"] = row.name or entry.device_type or card["model"]
    card["uuid"] = row.uuid
    card["memory_mib"] = row.memory_mib
    card["index"] = index
    card["module_id"] = number_in(entry.module_id or row.module_id)
    card["files"] = [] if index is None else entry.layout.device_files(index)


def _index(card: Card) -> int:
    index = card["index"]
    if index is None:
        raise AssertionError("inspect() rejects a card without an index")
    return index


def _verbs(host: Host, address: str) -> list[str]:
    """Return the RDMA device files of a card's own ports."""
    return [f"/dev/infiniband/{name}" for name in host.names(f"/sys/bus/pci/devices/{address}/infiniband_verbs")]


def _numbered(unit: Unit, index: int, files: list[str], verbs: list[str] | None) -> Unit:
    """Return a unit with all that depends on its card's index. verbs is None if Habana's runtime injects the devices."""
    own_files = [] if verbs is None else files + verbs
    return {**unit, "number": index, "id": str(index), "compute_file": files[0], "gate": files[0], "files": own_files}


def _units(cards: list[Card], support: Support, by_runtime: bool) -> list[Unit]:
    """Return a unit for each card, in the order of their module ids, since a boot may give them other indexes."""
    if not cards:
        return [{**new_unit("hpu:0"), "id": "all"}]
    units = []
    for position, card in enumerate(sorted(cards, key=lambda card: (card["module_id"] or 0, card["pci_address"]))):
        unit = new_unit(f"hpu:{position}", card)
        if card["module_id"] is not None:
            unit["selector"] = str(card["module_id"])
        verbs = [path for path in support["verbs"][card["pci_address"]] if path in support["groups"]]
        units.append(_numbered(unit, _index(card), card["files"], None if by_runtime else verbs))
    return units


def _usable_runtime(support: Support, engine: EngineFacts) -> str | None:
    """Return the path of Habana's runtime, if the engine can use it. Docker has only those that its daemon knows."""
    known = engine.get("runtimes")
    return support["runtime"] if known is None or "habana" in known else None


class Gaudi(Vendor):
    name = "gaudi"
    title = "Gaudi"
    pci_vendor = "1da3"
    drivers = ("habanalabs",)
    monitor = "hl-smi"
    images = omnia_images = (IMAGE,)
    name_fields = ("version", "os", "torch")
    peaks = PEAKS
    signs = gaudi_health.SIGNS
    signatures = SIGNATURES
    own_adapters = ("hbl_", "hlib_")
    device_variables = ("HLS_MODULE_ID",)

    def identify(self, function: PciFunction) -> Product | None:
        if function.class_id != "1200" or function.device_id == "0001":
            return None
        arch = CARDS.get(function.device_id)
        return Product(arch.title(), arch) if arch else Product()

    def inspect(self, host: Host, cards: list[Card]) -> Findings:
        findings = Findings(dotted(version_of(host.read("/sys/module/habanalabs/version"))) or None)
        entries = _read_sysfs(host)
        answer = host.tool("hl-smi", "-Q", QUERY, "-f", "csv")
        if answer and answer.rc is None:
            findings.reject(cards, "tool_timeout", f"hl-smi did not answer within {host.timeout:g} s")
            return findings
        rows = parse_hl_smi(answer.stdout) if answer else {}
        if not rows:
            why = f"gave no list of cards: {last_words(answer.output, 200)}" if answer else "is not on PATH"
            findings.problems.append(problem("tool_unusable", f"hl-smi {why}"))
            findings.has_signals = False
        else:
            _add_health(host, cards)

        for card in cards:
            entry = entries.get(card["pci_address"], SysfsEntry())
            row = rows.get(card["pci_address"], SmiRow())
            _complete_card(card, entry, row)
            findings.driver_version = row.driver_version or entry.driver_version or findings.driver_version
            unlisted = bool(rows) and card["pci_address"] not in rows
            if card["index"] is None or unlisted:
                findings.reject([card], "device_lost", "on the PCI bus, but the driver did not bring it up")
            elif entry.status and entry.status.lower() not in HEALTHY:
                findings.reject([card], "device_lost", f"its status is {entry.status}")
        if rows:
            gaudi_ports.add_ports_down(host, [card for card in cards if card["usable"]])
        return findings

    def names_in_log(self, card: Card) -> list[str]:
        return [card["pci_address"], *(f"{prefix}{card.get('index')}:" for prefix in (" accel", " hl"))]

    def signals_in_log(self, card: Card, own_lines: list[Line], lines: list[Line]) -> Signals:
        return gaudi_ports.flapping(card, own_lines, lines)

    def as_numbered_now(self, host: Host, spec: LaunchSpec) -> LaunchSpec:
        entries, units = _read_sysfs(host), []
        for unit in spec["units"]:
            entry = entries.get(unit["pci_address"] or "")
            if entry and entry.index is not None:
                verbs = [path for path in _verbs(host, unit["pci_address"] or "") if host.exists(path)]
                units.append(_numbered(unit, entry.index, entry.layout.device_files(entry.index), None if spec["runtime"] else verbs))
            elif not any(other.index == unit["number"] for other in entries.values()):
                units.append(unit)  # sysfs does not show it. It is dropped only if its old index is now another card's.
        return {**spec, "units": units}

    def without_numbers(self, spec: LaunchSpec) -> LaunchSpec:
        return {**spec, "units": [_numbered(unit, 0, [""], None) for unit in spec["units"]]}

    def can_reduce(self, joining: int, total: int) -> bool:
        """Intel supports a part of a node only as 2 or 4 cards."""
        return joining in (2, 4, total)

    def support(self, host: Host, cards: list[Card], engine: EngineFacts) -> Support:
        verbs = {}
        files: list[str] = []
        for card in cards:
            address = card["pci_address"]
            verbs[address] = _verbs(host, address)
            files += card.get("files", []) + verbs[address]
        return {"runtime": which("habana-container-runtime"), "verbs": verbs, "groups": host.groups(files)}

    def busy(self, host: Host, units: list[Unit]) -> dict[str, str]:
        """A card is in use while a process has its compute file open."""
        devices = {unit["compute_file"]: unit["device"] for unit in units if unit.get("compute_file")}
        users = {}
        for pid in host.names("/proc", "[0-9]+"):
            for descriptor in host.names(f"/proc/{pid}/fd"):
                path = host.link(f"/proc/{pid}/fd/{descriptor}")
                if path in devices:
                    users[devices[path]] = f"process {pid}"
        return users

    def name_templates(self, template: str, driver_version: str | None) -> list[str]:
        other = OTHER_TORCH.get(version_of(driver_version)[:3])
        return [template, template.replace("{torch}", other)] if other and "{torch}" in template else [template]

    def complete_name(self, template: str, driver_version: str | None) -> str:
        """Fill in {version}, {os} and {torch}, since a Gaudi image must be of the driver's own release."""
        if "{" not in template:
            return template
        release = version_of(driver_version)[:3]
        torch = TORCH.get(release) or TORCH.get(release[:2])
        if len(release) < 3 or not torch:
            message = f"No Gaudi image is known for driver version {dotted(release) or '(unknown)'}"
            raise Failure("no_image", message, "Name one in pytorch_images.gaudi.")
        system = "ubuntu22.04" if release < (1, 23) else "ubuntu24.04"
        return template.replace("{version}", dotted(release)).replace("{os}", system).replace("{torch}", torch)

    def judge(self, cards: list[Card], driver_version: str | None, image: ImageTraits) -> list[Problem]:
        in_name = re.search(r"/(1\.[0-9]+\.[0-9]+)/", image["name"])
        if not in_name:
            return [problem("compatibility_unknown", f"The Gaudi release of {image['name']} is unknown")]
        if not driver_version:
            return [problem("compatibility_unknown", "The Gaudi release of the driver is unknown")]
        if version_of(in_name[1])[:2] != version_of(driver_version)[:2]:
            message = f"The image is for Gaudi {in_name[1]}, and the driver is {driver_version}"
            return [problem("gaudi_version_mismatch", message)]
        return []

    def launch(
        self, cards: list[Card], support: Support, engine: EngineFacts, cpu_name: str, omnia_flags: bool
    ) -> tuple[LaunchSpec, list[Problem]]:
        runtime = None if omnia_flags else _usable_runtime(support, engine)
        spec = new_spec("hpu", _units(cards, support, by_runtime=bool(runtime)))
        spec["groups"] = sorted({gid for gid in support["groups"].values() if gid})
        spec["env"] = {"OMPI_MCA_btl_vader_single_copy_mechanism": "none"}
        spec["env_without_devices"] = {"HABANA_VISIBLE_DEVICES": "none"}
        spec["capabilities"] = ["SYS_NICE"]
        spec["selector_variable"] = "HABANA_VISIBLE_MODULES"
        spec["renumbered_by"] = self.name
        spec["single_variable"] = "HLS_MODULE_ID"  # Without it, a lone process takes any free card.
        spec["log_variable"] = "HABANA_LOGS"  # The images name a folder in /var/log, and a process that cannot write there aborts.
        spec["grant_variables"] = ["HABANA_VISIBLE_DEVICES"]
        if runtime:
            spec["runtime"] = {"name": "habana", "path": runtime, "variable": "HABANA_VISIBLE_DEVICES"}
        if omnia_flags:
            spec["env"]["HABANA_VISIBLE_DEVICES"] = "all"
            spec["privileged"] = True
            spec["host_ipc"] = True
            spec["host_network"] = True
        return spec, missing_device_files([path for card in cards for path in card["files"]], support)
