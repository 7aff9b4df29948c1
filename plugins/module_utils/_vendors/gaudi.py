"""Intel Gaudi accelerators."""

from __future__ import annotations

import csv
import os
import re

from .._problems import Failure, problem
from .._system.diagnosis import last_words
from .._system.host import Host, PciFunction, pci_address
from .._system.numbers import Record, dotted, number_in, version_of
from .._system.process import which
from .base import Findings, Vendor, new_spec, new_unit

# PCI device id -> generation. Goya (0001) cannot train. Sources: pci.ids; the habanalabs driver.
CARDS = {"1000": "gaudi", "1010": "gaudi", "1020": "gaudi2", "1021": "gaudi2", "1060": "gaudi3", "1063": "gaudi3"}
# Gaudi software release -> the PyTorch in its image. Sources: HabanaAI's Setup_and_Install; vllm-gaudi's Dockerfiles.
TORCH: dict[tuple[int, ...], str] = {
    (1, 17): "2.3.1", (1, 18): "2.4.0", (1, 19): "2.5.1", (1, 20): "2.6.0", (1, 21): "2.6.0", (1, 22): "2.7.1", (1, 23): "2.9.0",
    (1, 24, 0): "2.10.0", (1, 24, 1): "2.11.0",
}  # fmt: skip
# (sysfs class, name of a card there, its device file, its control file), current kernels first.
LAYOUTS = (
    ("/sys/class/accel", "accel", "/dev/accel/accel{}", "/dev/accel/accel_controlD{}"),
    ("/sys/class/habanalabs", "hl", "/dev/hl{}", "/dev/hl_controlD{}"),
)
QUERY = "index,name,bus_id,driver_version,uuid,module_id,memory.total"


def parse_hl_smi(text: str) -> dict[str, Record]:
    """PCI address -> row, from hl-smi's CSV with a header. Empty for any other format."""
    lines = text.splitlines()
    start = next((number for number, line in enumerate(lines) if "bus_id" in line), len(lines))
    try:
        rows = list(csv.DictReader(lines[start:], skipinitialspace=True))
    except csv.Error:
        return {}
    named = ({key.partition(" [")[0]: value.strip() for key, value in row.items() if key and value and value != "N/A"} for row in rows)
    return {address: row for row in named if (address := pci_address(row.get("bus_id")))}


def _release(text: str | None) -> str | None:
    return dotted(version_of(text)) or None


def _read_sysfs(host: Host) -> dict[str, Record]:
    entries = {}
    for folder, prefix, device, control in reversed(LAYOUTS):
        for name in host.names(folder, f"{prefix}[0-9]+"):
            index = name[len(prefix) :]
            values = {
                key: host.read(f"{folder}/{name}/device/{key}") or host.read(f"{folder}/{name}/{key}")
                for key in ("pci_addr", "status", "driver_ver", "module_id", "device_type")
            }
            address = pci_address(values["pci_addr"] or os.path.basename(host.link(f"{folder}/{name}/device")))
            if address:
                entries[address] = {**values, "index": index, "files": [device.format(index), control.format(index)]}
    return entries


class Gaudi(Vendor):
    name = "gaudi"
    title = "Gaudi"
    pci_vendor = "1da3"
    drivers = ("habanalabs",)

    def card(self, function: PciFunction) -> Record | None:
        if function.class_id != "1200" or function.device_id == "0001":
            return None
        arch = CARDS.get(function.device_id)
        return {"model": arch and arch.title(), "arch": arch}

    def inspect(self, host: Host, cards: list[Record]) -> Findings:
        findings = Findings(_release(host.read("/sys/module/habanalabs/version")))
        entries = _read_sysfs(host)
        answer = host.tool("hl-smi", "-Q", QUERY, "-f", "csv")
        if answer and answer.rc is None:
            findings.reject(cards, "tool_timeout", f"hl-smi did not answer within {host.timeout:g} s")
            return findings
        rows = parse_hl_smi(answer.stdout) if answer else {}
        if not rows:
            why = f"gave no list of cards: {last_words(answer.output, 200)}" if answer else "is not on PATH"
            findings.problems.append(problem("tool_unusable", f"hl-smi {why}"))
        for card in cards:
            entry, row = entries.get(card["pci_address"], {}), rows.get(card["pci_address"], {})
            findings.driver_version = row.get("driver_version") or entry.get("driver_ver") or findings.driver_version
            index = number_in(entry.get("index") or row.get("index"))
            status = entry.get("status") or "Operational"
            if index is None or (rows and not row):
                findings.reject([card], "device_lost", "on the PCI bus, but the driver did not bring it up")
            elif status.lower() not in ("operational", "in reset after device release"):  # the latter follows every job
                findings.reject([card], "device_lost", f"its status is {status}")
            card.update(
                model=row.get("name") or entry.get("device_type") or card["model"],
                uuid=row.get("uuid"),
                memory_mib=number_in(row.get("memory.total")),
                index=index,
                module_id=number_in(entry.get("module_id") or row.get("module_id")),
                files=entry.get("files") or ([] if index is None else [path.format(index) for path in LAYOUTS[0][2:]]),
            )
        return findings

    def support(self, host: Host, cards: list[Record], engine: Record) -> Record:
        verbs = {
            card["pci_address"]: [
                f"/dev/infiniband/{name}" for name in host.names(f"/sys/bus/pci/devices/{card['pci_address']}/infiniband_verbs")
            ]
            for card in cards
        }
        files = [path for card in cards for path in card.get("files", []) + verbs[card["pci_address"]]]
        return {"runtime": which("habana-container-runtime"), "verbs": verbs, "groups": host.groups(files)}

    def busy(self, host: Host, units: list[Record]) -> dict[str, str]:
        devices = {unit["compute_file"]: unit["device"] for unit in units if unit.get("compute_file")}
        opened = ((host.link(f"/proc/{pid}/fd/{fd}"), pid) for pid in host.names("/proc", "[0-9]+") for fd in host.names(f"/proc/{pid}/fd"))
        return {devices[path]: f"process {pid}" for path, pid in opened if path in devices}

    def complete_name(self, template: str, facts: Record) -> str:
        if "{" not in template:
            return template
        release = version_of(facts["accelerator"]["driver_version"])[:3]
        torch = TORCH.get(release) or TORCH.get(release[:2])
        if len(release) < 3 or not torch:
            raise Failure(
                "no_image",
                f"No Gaudi image is known for driver version {dotted(release) or '(unknown)'}",
                "Name one in pytorch_images.gaudi.",
            )
        parts = {"{version}": dotted(release), "{os}": "ubuntu22.04" if release < (1, 23) else "ubuntu24.04", "{torch}": torch}
        return re.sub(r"\{\w+\}", lambda found: parts.get(found[0], found[0]), template)

    def judge(self, cards: list[Record], driver_version: str | None, image: Record) -> list[Record]:
        in_name = re.search(r"/(1\.[0-9]+\.[0-9]+)/", image["name"])
        if not in_name or not driver_version:
            return [problem("compatibility_unknown", f"The Gaudi release of {'the driver' if in_name else image['name']} is unknown")]
        if version_of(in_name[1])[:2] != version_of(driver_version)[:2]:
            return [problem("gaudi_version_mismatch", f"The image is for Gaudi {in_name[1]}, and the driver is {driver_version}")]
        return []

    def launch(self, cards: list[Record], facts: Record, omnia_flags: bool) -> tuple[Record, list[Record]]:
        support = facts["support"]
        groups, runtimes = support["groups"], facts["engine"].get("runtimes")
        # Docker can use only the runtimes that its daemon was told about.
        injected = bool(support["runtime"]) and (runtimes is None or "habana" in runtimes) and not omnia_flags
        units = [
            new_unit(
                f"hpu:{number}",
                card,
                number=card["index"],
                id=str(card["index"]),
                selector=None if card["module_id"] is None else str(card["module_id"]),
                files=[] if injected else card["files"] + [path for path in support["verbs"][card["pci_address"]] if path in groups],
                compute_file=card["files"][0],
                gate=card["files"][0],
            )
            for number, card in enumerate(sorted(cards, key=lambda card: card["index"]))
        ] or [new_unit("hpu:0", {}, id="all")]
        spec = new_spec(
            "hpu",
            units=units,
            groups=sorted({gid for gid in groups.values() if gid}),
            env={"OMPI_MCA_btl_vader_single_copy_mechanism": "none"},
            runtime={"name": "habana", "path": support["runtime"], "variable": "HABANA_VISIBLE_DEVICES"} if injected else None,
            env_without_devices={"HABANA_VISIBLE_DEVICES": "none"},
            capabilities=["SYS_NICE"],
            selector_variable="HABANA_VISIBLE_MODULES",
            grant_variables=["HABANA_VISIBLE_DEVICES"],
        )
        if omnia_flags:
            spec["env"]["HABANA_VISIBLE_DEVICES"] = "all"
            spec.update(privileged=True, host_ipc=True, host_network=True)
        absent = [path for card in cards for path in card["files"] if path not in groups]
        return spec, [problem("device_node_missing", f"Absent on the node itself: {', '.join(absent)}")] if absent else []
