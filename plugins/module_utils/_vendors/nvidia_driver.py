"""Asks NVIDIA's driver about its cards: what they are, what they say of their health, and who is using them."""

from __future__ import annotations

import os
import re

from .._problems import of_card, problem
from .._system.diagnosis import diagnose, last_words
from .._system.host import Host, pci_address
from .._system.numbers import number_in
from .._system.process import Outcome, UnknownUser, which
from .._types import Card, Partition, Unit
from . import nvidia_mps, nvidia_signals, nvidia_smi
from .base import Findings, add_identity
from .nvidia_smi import Gpu, Listing

# Drivers before 510 cannot be asked for the capability. These families have only one on PCI cards.
FAMILIES = {"Volta": "7.0", "Turing": "7.5", "Ada Lovelace": "8.9", "Hopper": "9.0"}
# nvidia-smi's exit statuses that blame no card or driver: success, and an argument that it does not know or support.
REACHED_DRIVER = (0, 2, 3)
LIBRARY_FOLDERS = ("/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu")
OPERATOR_ROOT = "/run/nvidia/driver"  # where the GPU Operator mounts the container that holds its driver
WSL_SMI = "/usr/lib/wsl/lib/nvidia-smi"


def driver_root(host: Host) -> str | None:
    """Return the folder of the driver's files, if they are in a container and not on the node itself."""
    return OPERATOR_ROOT if host.exists(f"{OPERATOR_ROOT}/usr/bin/nvidia-smi") and not which("nvidia-smi") else None


def smi(host: Host, *arguments: str) -> Outcome | None:
    """Run nvidia-smi, wherever the driver has it. Returns None if it has none."""
    if driver_root(host):
        return host.tool("chroot", str(host.path(OPERATOR_ROOT)), "/usr/bin/nvidia-smi", *arguments)
    return host.tool("nvidia-smi", *arguments) or host.tool(str(host.path(WSL_SMI)), *arguments)


def inspect(host: Host, cards: list[Card]) -> Findings:
    """Complete the cards' records from /proc and nvidia-smi, and reject those that do not work."""
    loaded = host.read("/sys/module/nvidia/version") or host.read("/proc/driver/nvidia/version").partition("\n")[0]
    findings = Findings(nvidia_smi.driver_version(loaded))
    for card in cards:
        _complete_from_proc(host, card)

    answer = smi(host, "-q", "-x")
    if answer is None:
        findings.problems.append(problem("tool_unusable", "nvidia-smi is not on PATH"))
        findings.has_signals = False
        return findings
    if answer.rc is None:
        findings.reject(cards, "tool_timeout", f"nvidia-smi did not answer within {host.timeout:g} s")
        return findings

    listing = nvidia_smi.parse_xml(answer.stdout)
    if not listing and answer.rc in REACHED_DRIVER:
        listing, findings.has_signals = _query_csv(host), False
    if listing:
        _apply_listing(host, cards, listing, findings, why_lost="nvidia-smi does not list it")
    elif answer.rc in REACHED_DRIVER:
        message = f"nvidia-smi printed an unknown format: {last_words(answer.output, 200)}"
        findings.problems.append(problem("tool_unusable", message))
    else:
        _explain_failure(host, cards, answer.output, findings)
    return findings


def _user(host: Host, table: str, card: str | None) -> str | None:
    """Name a process that computes on the card at this PCI address. An MPS server counts unless it has no clients."""
    for line in table.splitlines():
        cells = [cell.strip() for cell in line.split(",")]
        address, number, path = [*cells, "", ""][:3]  # A message in place of a row has fewer cells.
        pid, program = number_in(number), os.path.basename(path)
        if pid and pci_address(address) == card:
            user = nvidia_mps.user(host, pid) if program == nvidia_mps.SERVER else f"process {pid} ({program})"
            if user:
                return user
    return None


def users(host: Host, units: list[Unit]) -> dict[str, str]:
    """Return device -> who is using it. A process on one MIG instance counts for its whole card, which is all that is named."""
    query = "--query-compute-apps=gpu_bus_id,pid,process_name", "--format=csv,noheader"
    of_all = smi(host, *query)
    found = {}
    for unit in units:
        # One lost card silences the answer for all.
        answer = smi(host, *query, "-i", str(unit["number"])) if of_all and of_all.rc else of_all
        user = _user(host, answer.stdout, unit["pci_address"]) if answer and answer.ok else UnknownUser.of("nvidia-smi", answer)
        if user:
            found[unit["device"]] = user
    return found


def _ask(host: Host, *arguments: str) -> str:
    """Return what nvidia-smi prints, whatever its exit status."""
    answer = smi(host, *arguments)
    return answer.stdout if answer else ""


def _query_csv(host: Host) -> Listing | None:
    return nvidia_smi.parse_csv(_ask(host, f"--query-gpu={nvidia_smi.QUERY}", "--format=csv"))


def _complete_from_proc(host: Host, card: Card) -> None:
    """Add what the kernel module says to a card's record. This works even where nvidia-smi does not."""
    text = host.read(f"/proc/driver/nvidia/gpus/{card['pci_address']}/information")
    pairs = re.findall(r"^([^:\n]+):[ \t]*(.*\S)", text, re.MULTILINE)
    fields: dict[str, str] = {key: value for key, value in pairs if "??" not in value and value != "Unknown"}
    card["model"] = fields.get("Model", card["model"])
    card["uuid"] = fields.get("GPU UUID")
    card["minor"] = number_in(fields.get("Device Minor"))


def _library_version(host: Host) -> str | None:
    """Return the version of the driver's libraries, from the name of NVML's file."""
    names = [name for folder in LIBRARY_FOLDERS for name in host.names(folder, r"libnvidia-ml\.so\.[0-9]{3}.*")]
    return names[-1].partition(".so.")[2] if names else None


def _explain_failure(host: Host, cards: list[Card], output: str, findings: Findings) -> None:
    """Reject the cards that nvidia-smi's failure concerns: all of them, unless some were lost."""
    cause = diagnose("nvidia-smi", output, "tool_failed", "nvidia-smi")
    if cause["code"] == "driver_mismatch":
        library = nvidia_smi.driver_version(output) or _library_version(host) or "another version"
        versions = f"kernel module {findings.driver_version}, libraries {library}"
        findings.reject(cards, cause["code"], f"{versions}; {cause['message']}")
    elif cause["code"] == "device_lost":
        _apply_listing(host, cards, _list_one_by_one(host, cards), findings, why_lost=cause["message"])
    else:
        findings.reject(cards, cause["code"], cause["message"])


def _list_one_by_one(host: Host, cards: list[Card]) -> Listing:
    """Ask for each card alone, since one lost card silences the whole listing. Stops at the first that hangs.

    Indexes come first: to find a card by its address, drivers 535 and 550 ask every card, and fail at the lost one.
    """
    held = sum(function.driver == "nvidia" for function in host.pci_functions())
    found: Listing = {"driver_version": None, "cuda_version": None, "gpus": []}
    for name in (*map(str, range(max(held, len(cards)))), *(card["pci_address"] for card in cards)):
        if name in (gpu["pci_address"] for gpu in found["gpus"]):
            continue
        answer = smi(host, "-q", "-x", "-i", name)
        if answer is None or answer.rc is None:
            break
        listing = nvidia_smi.parse_xml(answer.stdout)
        if listing:
            found = {**listing, "gpus": found["gpus"] + listing["gpus"]}
    return found


def _apply_listing(host: Host, cards: list[Card], listing: Listing, findings: Findings, why_lost: str) -> None:
    """Complete the cards that nvidia-smi lists, and reject the others. It is asked only for what is still unknown."""
    findings.driver_version = listing["driver_version"] or findings.driver_version
    gpus = {gpu["pci_address"]: gpu for gpu in listing["gpus"]}
    table = _query_csv(host) if any(not card["arch"] for card in cards) else None
    capabilities = {gpu["pci_address"]: gpu["arch"] for gpu in table["gpus"]} if table else {}
    has_mig = any(gpu["mig"] for gpu in gpus.values())
    instances = nvidia_smi.parse_list(_ask(host, "-L")) if has_mig else {}
    nvlinks = nvidia_signals.active_nvlinks(_ask(host, "nvlink", "--status")) if len(cards) > 1 else {}

    for card in cards:
        gpu = gpus.get(card["pci_address"])
        if not gpu or "Unknown Error" in (gpu["model"], gpu["uuid"]):
            findings.reject([card], "device_lost", f"on the PCI bus, but {why_lost}")
            continue
        _complete_from_smi(card, gpu)
        card["arch"] = capabilities.get(card["pci_address"]) or card["arch"] or FAMILIES.get(gpu["family"] or "")
        card["cuda_version"] = listing["cuda_version"]
        if gpu["mig"]:
            card["partitions"] = _partitions(instances.get(gpu["uuid"] or "", []), gpu["mig_memory_mib"])
        elif gpu["uuid"] in nvlinks:  # MIG turns the links off.
            card["signals"]["nvlinks"] = nvlinks[gpu["uuid"]]
        _judge_setup(card, gpu, findings)


def _complete_from_smi(card: Card, gpu: Gpu) -> None:
    """Add what nvidia-smi says to a card's record, and keep what it is silent on."""
    if gpu["model"] is not None:
        card["model"] = gpu["model"]
    if gpu["uuid"] is not None:
        card["uuid"] = gpu["uuid"]
    if gpu["minor"] is not None:
        card["minor"] = gpu["minor"]
    if gpu["memory_mib"] is not None:
        card["memory_mib"] = gpu["memory_mib"]
    if gpu["brand"] is not None:
        card["brand"] = gpu["brand"]
    card["virtual"] = (gpu["virtualization"] or "").upper() == "VGPU"
    card["signals"] = dict(gpu["signals"])
    add_identity(card, gpu["serial"], gpu["part_number"], gpu["firmware"])


def _partitions(listed: list[Partition], sizes_mib: list[int | None]) -> list[Partition]:
    """Join the MIG instances that -L lists with the sizes that the XML gives. Either list may be the shorter."""
    partitions = list(listed)
    for index in range(len(listed), len(sizes_mib)):
        partitions.append({"profile": None, "uuid": None, "index": index, "memory_mib": None})
    for index, size in enumerate(sizes_mib):
        partitions[index] = {**partitions[index], "memory_mib": size}
    return partitions


def _judge_setup(card: Card, gpu: Gpu, findings: Findings) -> None:
    """Judge what the card needs from the node before it can work: its fabric, MIG instances and a licence."""
    state, status = gpu["fabric_state"], gpu["fabric_status"]
    fabric_failed = state == "Completed" and status not in (None, "Success")
    if state in ("Not Started", "In Progress") or fabric_failed:
        findings.reject([card], "fabric_not_ready", f"the fabric's state is {state}, its status {status or 'N/A'}")
    elif gpu["mig"] and not card["partitions"]:
        findings.reject([card], "mig_no_instances", "MIG mode is enabled, but it has no instances")
    if card["virtual"] and (gpu["licence"] or "").startswith("Unlicensed"):
        findings.problems.append(of_card(card, problem("vgpu_unlicensed", f"{card['pci_address']}: licence status {gpu['licence']}")))
