"""NVIDIA GPUs."""

from __future__ import annotations

import os
import re
from itertools import zip_longest

from .._problems import problem
from .._system.diagnosis import diagnose, last_words
from .._system.host import Host, PciFunction, pci_address
from .._system.numbers import Record, dotted, number_in, version_of
from . import nvidia_cuda, nvidia_smi, nvidia_toolkit
from .base import Findings, Vendor, new_spec, new_unit

# PCI device id -> (model, compute capability), for when nvidia-smi cannot say. Sources: pci.ids; NVIDIA's list of CUDA GPUs.
CARDS = {
    "15f8": ("Tesla P100", "6.0"), "1eb8": ("Tesla T4", "7.5"), "2236": ("NVIDIA A10", "8.6"), "27b8": ("NVIDIA L4", "8.9"),
    "26b9": ("NVIDIA L40S", "8.9"), "2330": ("NVIDIA H100 SXM", "9.0"), "2331": ("NVIDIA H100 PCIe", "9.0"),
    "2335": ("NVIDIA H200", "9.0"), "2901": ("NVIDIA B200", "10.0"),
    **dict.fromkeys(("1db1", "1db4", "1db5", "1db6"), ("Tesla V100", "7.0")),
    **dict.fromkeys(("20b0", "20b2", "20b5", "20f1"), ("NVIDIA A100", "8.0")),
}  # fmt: skip
# Drivers before 510 cannot be asked for the capability. These families have only one on PCI cards.
FAMILIES = {"Volta": "7.0", "Turing": "7.5", "Ada Lovelace": "8.9", "Hopper": "9.0"}
# nvidia-smi's exit statuses that blame no card or driver: success, and an argument that it does not know or support.
REACHED_DRIVER = (0, 2, 3)
UVM = "/dev/nvidia-uvm"


class Nvidia(Vendor):
    name = "nvidia"
    title = "NVIDIA"
    pci_vendor = "10de"
    drivers = ("nvidia",)

    def card(self, function: PciFunction) -> Record | None:
        if function.class_id not in ("0300", "0302"):  # NVSwitches are 0680, audio 0403
            return None
        model, arch = CARDS.get(function.device_id, (None, None))
        return {"model": model, "arch": arch}

    def inspect(self, host: Host, cards: list[Record]) -> Findings:
        loaded = host.read("/sys/module/nvidia/version") or host.read("/proc/driver/nvidia/version").partition("\n")[0]
        findings = Findings(nvidia_smi.driver_version(loaded))
        for card in cards:
            _read_proc(host, card)
        answer = host.tool("nvidia-smi", "-q", "-x")
        if answer is None:
            findings.problems.append(problem("tool_unusable", "nvidia-smi is not on PATH"))
        elif answer.rc is None:
            findings.reject(cards, "tool_timeout", f"nvidia-smi did not answer within {host.timeout:g} s")
        elif log := nvidia_smi.parse_xml(answer.stdout) or (answer.rc in REACHED_DRIVER and _query(host)):
            self._apply(host, cards, log, findings)
        elif answer.rc in REACHED_DRIVER:
            findings.problems.append(problem("tool_unusable", f"nvidia-smi printed an unknown format: {last_words(answer.output, 200)}"))
        else:
            self._explain(host, cards, answer.output, findings)
        return findings

    def _explain(self, host: Host, cards: list[Record], output: str, findings: Findings) -> None:
        cause = diagnose("nvidia-smi", output, "tool_failed")
        if cause["code"] == "driver_mismatch":
            library = nvidia_smi.driver_version(output) or _library_version(host) or "another version"
            findings.reject(cards, cause["code"], f"kernel module {findings.driver_version}, libraries {library}; {cause['message']}")
        elif cause["code"] == "device_lost":
            # One lost card silences the whole listing, so each is asked alone.
            gpus = []
            for card in cards:
                answer = host.tool("nvidia-smi", "-q", "-x", "-i", card["pci_address"])
                if answer and answer.rc is None:
                    break
                gpus += (nvidia_smi.parse_xml(answer.stdout if answer else "") or {}).get("gpus", [])
            self._apply(host, cards, {"gpus": gpus}, findings, cause["message"])
        else:
            findings.reject(cards, cause["code"], cause["message"])

    def _apply(
        self, host: Host, cards: list[Record], log: Record, findings: Findings, why_lost: str = "nvidia-smi does not list it"
    ) -> None:
        findings.driver_version = log.get("driver_version") or findings.driver_version
        gpus = {gpu["pci_address"]: gpu for gpu in log["gpus"]}
        capabilities = {gpu["pci_address"]: gpu["arch"] for gpu in (_query(host) or {"gpus": []})["gpus"]}
        instances = nvidia_smi.parse_list(_ask(host, "-L")) if any(gpu["mig"] for gpu in gpus.values()) else {}
        for card in cards:
            gpu = gpus.get(card["pci_address"])
            if not gpu or re.search("Unknown Error|GPU is lost|requires reset", f"{gpu['model']} {gpu['uuid']}"):
                findings.reject([card], "device_lost", f"on the PCI bus, but {why_lost}")
                continue
            card.update({key: gpu[key] for key in ("model", "uuid", "minor", "memory_mib", "brand") if gpu[key] is not None})
            card["arch"] = capabilities.get(card["pci_address"]) or card["arch"] or FAMILIES.get(gpu["family"])
            card["cuda_version"] = log.get("cuda_version")
            card["virtual"] = (gpu["virtualization"] or "").upper() == "VGPU"
            if gpu["mig"]:
                pairs = zip_longest(instances.get(gpu["uuid"], []), gpu["mig_memory_mib"])
                card["partitions"] = [
                    {"profile": None, "uuid": None, "index": index, **(listed or {}), "memory_mib": memory}
                    for index, (listed, memory) in enumerate(pairs)
                ]
            _judge_health(card, gpu, findings)

    def support(self, host: Host, cards: list[Record], engine: Record) -> Record:
        # The driver numbers all the cards that it holds, those that the admin has us ignore included.
        held = [f.address for f in host.pci_functions() if f.driver in self.drivers and self.card(f) is not None]
        return {**nvidia_toolkit.inspect(host, engine), "uvm": host.exists(UVM), "held": held}

    def prepare(self, host: Host, cards: list[Record], engine: Record, check: bool) -> bool:
        found = nvidia_toolkit.inspect(host, engine)
        names = nvidia_toolkit.cdi_names(found)
        uuids = [part["uuid"] for card in cards for part in card["partitions"] or [card] if part["uuid"]]
        outdated = engine["gpu_method"] == "cdi" and _has_uuids(names) and not set(uuids) <= set(names)
        needed = outdated or bool(nvidia_toolkit.obstacles(found, engine))
        if needed and not check:
            nvidia_toolkit.install(host, engine, found)
        return needed

    def busy(self, host: Host, units: list[Record]) -> dict[str, str]:
        """A process on one MIG instance counts for its whole card: nvidia-smi names only the card."""
        users = {}
        for line in _ask(host, "--query-compute-apps=gpu_bus_id,pid,process_name", "--format=csv,noheader").splitlines():
            address, pid, program = [part.strip() for part in f"{line},,".split(",")[:3]]
            if number_in(pid) and "nvidia-cuda-mps-server" not in program:
                users[pci_address(address)] = f"process {pid} ({os.path.basename(program)})"
        return {unit["device"]: users[unit["pci_address"]] for unit in units if unit["pci_address"] in users}

    def judge(self, cards: list[Record], driver_version: str | None, image: Record) -> list[Record]:
        kinds = {(card["model"], card["arch"]): card for card in cards}.values()
        return nvidia_cuda.judge_driver(cards, driver_version, image) + [p for card in kinds for p in nvidia_cuda.judge_gpu(card, image)]

    def builds(self, cards: list[Record], driver_version: str | None, wheels: bool) -> list[str]:
        before_turing = wheels and any(() < version_of(card["arch"]) < (7, 5) for card in cards)
        versions = [each for each in nvidia_cuda.BUILDS if not (before_turing and each > nvidia_cuda.LAST_WHEELS_BEFORE_TURING)]
        return [f"cu{each[0]}{each[1]}" for each in versions if self.fits(cards, driver_version, CUDA_VERSION=dotted(each))]

    def launch(self, cards: list[Record], facts: Record, omnia_flags: bool) -> tuple[Record, list[Record]]:
        engine, support = facts["engine"], facts["support"]
        names = nvidia_toolkit.cdi_names(support)
        by_index = engine["gpu_method"] == "cdi" and bool(names) and not _has_uuids(names)  # as older toolkits write specs
        held = support["held"]
        units: list[Record] = []
        for card in cards or [{"partitions": []}]:
            index = held.index(card["pci_address"]) if cards else 0
            gate = None if card.get("minor") is None else f"/dev/nvidia{card['minor']}"
            for part in card["partitions"] or [None]:
                uuid, place = (part["uuid"], f"{index}:{part['index']}") if part else (card.get("uuid"), str(index))
                profile = (part["profile"] or "MIG") if part else "vGPU" if card.get("virtual") else None
                name = place if by_index else uuid or place
                units.append(
                    new_unit(f"cuda:{len(units)}", card, uuid=uuid, partition=profile, number=index, id=name, selector=uuid, gate=gate)
                )
        spec = new_spec(
            "cuda",
            units=units,
            gpus={
                "method": engine["gpu_method"],
                "kind": nvidia_toolkit.KIND,
                "all": len(cards) == len(held) and not any(c["partitions"] for c in cards),
            },
            env={"CUDA_DEVICE_ORDER": "PCI_BUS_ID"},
            env_without_devices={"NVIDIA_VISIBLE_DEVICES": "void"},  # images say "all", which NVIDIA's runtime obeys
            path=[os.path.dirname(support["hook"])] if support["hook"] else [],
            selector_variable="CUDA_VISIBLE_DEVICES",
            grant_variables=["CUDA_VISIBLE_DEVICES"],
            hints={"cdi_missing": nvidia_toolkit.describe_cdi(support, engine)},
        )
        if support.get("promised"):
            return spec, []
        problems = nvidia_toolkit.obstacles(support, engine)
        absent = [unit["id"] for unit in units if unit["id"] not in names and not spec["gpus"]["all"]]
        if engine["gpu_method"] == "cdi" and absent and not problems:
            problems.append(problem("cdi_stale", f"The CDI spec does not define {', '.join(absent)}"))
        if not support["uvm"] and engine["gpu_method"] != "hook" and not problems:  # The hook creates it on demand.
            problems.append(diagnose("CUDA needs the nvidia_uvm module", f"{UVM}: no such file or directory", "device_node_missing"))
        return spec, problems


def _has_uuids(names: list[str]) -> bool:
    return any(name.startswith(("GPU-", "MIG-")) for name in names)


def _ask(host: Host, *arguments: str) -> str:
    answer = host.tool("nvidia-smi", *arguments)
    return answer.stdout if answer else ""


def _query(host: Host) -> Record | None:
    return nvidia_smi.parse_csv(_ask(host, f"--query-gpu={nvidia_smi.QUERY}", "--format=csv"))


def _read_proc(host: Host, card: Record) -> None:
    text = host.read(f"/proc/driver/nvidia/gpus/{card['pci_address']}/information")
    fields = {
        key: value for key, value in re.findall(r"^([^:\n]+):[ \t]*(.*\S)", text, re.MULTILINE) if "??" not in value and value != "Unknown"
    }
    card.update(model=fields.get("Model", card["model"]), uuid=fields.get("GPU UUID"), minor=number_in(fields.get("Device Minor")))


def _library_version(host: Host) -> str | None:
    folders = ("/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu")
    names = [name for folder in folders for name in host.names(folder, r"libnvidia-ml\.so\.[0-9]{3}.*")]
    return names[-1].partition(".so.")[2] if names else None


def _judge_health(card: Record, gpu: Record, findings: Findings) -> None:
    state, status = gpu["fabric_state"], gpu["fabric_status"]
    if state in ("Not Started", "In Progress") or (state == "Completed" and status not in (None, "Success")):
        findings.reject([card], "fabric_not_ready", f"the fabric's state is {state}, its status {status or 'N/A'}")
    elif gpu["mig"] and not card["partitions"]:
        findings.reject([card], "mig_no_instances", "MIG mode is enabled, but it has no instances")
    if card["virtual"] and (gpu["licence"] or "").startswith("Unlicensed"):
        findings.problems.append(problem("vgpu_unlicensed", f"{card['pci_address']}: licence status {gpu['licence']}"))
