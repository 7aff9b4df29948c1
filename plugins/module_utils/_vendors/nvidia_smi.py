"""Reads nvidia-smi's formats: -q -x, -L, and one CSV query."""

from __future__ import annotations

import csv
import re
from xml.etree import ElementTree

from .._system.host import pci_address
from .._system.numbers import Record, dotted, number_in, version_of

QUERY = "pci.bus_id,compute_cap,name,uuid,memory.total,mig.mode.current,driver_version"


def _text(element: ElementTree.Element, *paths: str) -> str | None:
    for path in paths:
        value = (element.findtext(path) or "").strip()
        if value and value not in ("N/A", "[N/A]"):
            return value
    return None


def driver_version(text: str | None) -> str | None:
    """Keeps leading zeros (580.105.08) and drops remarks, such as driver 610's deprecation notice."""
    found = re.search(r"(?<![\w.])[0-9]{3,}\.[0-9]+(?:\.[0-9]+)?", text or "")
    return found[0] if found else None


def _gpu(gpu: ElementTree.Element) -> Record:
    return {
        "pci_address": pci_address(gpu.get("id")),
        "model": _text(gpu, "product_name"),
        "family": _text(gpu, "product_architecture"),
        "brand": _text(gpu, "product_brand"),
        "uuid": _text(gpu, "uuid"),
        "minor": number_in(_text(gpu, "minor_number")),
        "memory_mib": number_in(_text(gpu, "fb_memory_usage/total")),
        "mig": _text(gpu, "mig_mode/current_mig") == "Enabled",
        "mig_memory_mib": [number_in(_text(mig, "fb_memory_usage/total")) for mig in gpu.findall("mig_devices/mig_device")],
        "virtualization": _text(gpu, "gpu_virtualization_mode/virtualization_mode"),
        "licence": _text(gpu, "vgpu_software_licensed_product/license_status"),
        "fabric_state": _text(gpu, "fabric/state"),
        "fabric_status": _text(gpu, "fabric/status"),
    }


def parse_xml(text: str) -> Record | None:
    """None if this is not nvidia-smi's XML. Warnings may stand before and after it."""
    found = re.search(r"<nvidia_smi_log>.*</nvidia_smi_log>", text, re.DOTALL)
    try:
        root = ElementTree.fromstring(found[0] if found else "")
    except (ElementTree.ParseError, ValueError):
        return None
    gpus = [gpu for gpu in map(_gpu, root.findall("gpu")) if gpu["pci_address"]]
    if not gpus and _text(root, "attached_gpus") != "0":
        return None
    return {
        "driver_version": driver_version(_text(root, "kmd_version", "driver_version")),
        "cuda_version": dotted(version_of(_text(root, "cuda_umd_version", "cuda_version"))) or None,
        "gpus": gpus,
    }


def parse_list(text: str) -> dict[str, list[Record]]:
    """GPU UUID -> its MIG devices. Only -L has their UUIDs and profiles."""
    gpus: dict[str, list[Record]] = {}
    partitions: list[Record] = []
    for line in text.splitlines():
        if gpu := re.match(r"GPU [0-9]+: .*\(UUID: (\S+)\)", line):
            partitions = gpus.setdefault(gpu[1], [])
        elif mig := re.match(r"\s+MIG (\S+)\s+Device\s+([0-9]+): \(UUID: (\S+)\)", line):
            partitions.append({"profile": mig[1], "index": int(mig[2]), "uuid": mig[3]})
    return gpus


def parse_csv(text: str) -> Record | None:
    """--query-gpu=QUERY --format=csv, in the shape of parse_xml. It knows less, but only it has the compute capability."""
    try:
        table = list(csv.DictReader(text.strip().splitlines(), skipinitialspace=True))
    except csv.Error:
        return None
    rows = [{key: value.strip() for key, value in row.items() if key and value and not value.startswith("[")} for row in table]
    gpus = [
        {
            **_gpu(ElementTree.Element("gpu", id=row["pci.bus_id"])),
            "model": row.get("name"),
            "uuid": row.get("uuid"),
            "memory_mib": number_in(row.get("memory.total [MiB]")),
            "mig": row.get("mig.mode.current") == "Enabled",
            "arch": dotted(version_of(row.get("compute_cap"))) or None,
        }
        for row in rows
        if pci_address(row.get("pci.bus_id"))
    ]
    return {"driver_version": driver_version(rows[0].get("driver_version")), "cuda_version": None, "gpus": gpus} if gpus else None
