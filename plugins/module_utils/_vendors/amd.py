"""AMD GPUs. The kernel's KFD topology says all that is needed, so the node needs no ROCm tools."""

from __future__ import annotations

import re

from .._problems import problem
from .._system.host import Host, PciFunction
from .._system.numbers import Record, dotted, number_in, version_of
from .base import Findings, Vendor, new_spec, new_unit

KFD = "/dev/kfd"
TOPOLOGY = ("/sys/class/kfd/kfd/topology/nodes", "/sys/devices/virtual/kfd/kfd/topology/nodes")
# PCI device id -> (model, gfx target). Sources: pci.ids; ROCm's system requirements.
CARDS = {
    "738c": ("MI100", "gfx908"), "740f": ("MI210", "gfx90a"), "7408": ("MI250X", "gfx90a"), "740c": ("MI250X/MI250", "gfx90a"),
    "74a0": ("MI300A", "gfx942"), "74a1": ("MI300X", "gfx942"), "74b5": ("MI300X VF", "gfx942"), "74a5": ("MI325X", "gfx942"),
    "75a0": ("MI350X", "gfx950"), "75a3": ("MI355X", "gfx950"),
}  # fmt: skip
# Graphics inside Ryzen and older APUs, then the ATI chips on server BMCs. Source: pci.ids.
NOT_ACCELERATORS = (
    "1114", "13c0", "1435", "1506", "150e", "1586", "15bf", "15c8", "15d8", "15dd", "15e7", "1636", "1638", "163f", "164c", "164d",
    "164e", "1681", "1900", "1901", "1902", "9874", "98e4",
    "4752", "515e", "5159",
)  # fmt: skip
# The targets of APUs, which catch one whose id is not listed. Source: LLVM's AMDGPU processor table.
INTEGRATED = re.compile(r"gfx(902|909|90c|1013|103[3567]|1103|115.)")
# The first ROCm release for a target. Source: ROCm's system requirements.
FIRST_ROCM = {"gfx942": (6, 0), "gfx1200": (6, 4), "gfx1201": (6, 4), "gfx950": (7, 0)}
# The ROCm releases that PyTorch's wheels are built for. conda-forge has no ROCm build. Source: PyTorch's binary build matrix.
WHEELS = ("7.2", "7.1", "7.0", "6.4", "6.3", "6.2.4", "6.1", "6.0")


def gfx_name(version: int) -> str | None:
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" if version else None


def parse_properties(text: str) -> dict[str, int]:
    return {key: int(value) for key, value in re.findall(r"^(\w+) ([0-9]{1,20})\s*$", text, re.MULTILINE)}


def kfd_nodes(host: Host) -> dict[str, list[Record]]:
    """PCI address without its function -> GPU nodes. Partitions of one card differ only in the function's bits."""
    root = next((folder for folder in TOPOLOGY if host.exists(folder)), TOPOLOGY[0])
    slots: dict[str, list[Record]] = {}
    for number in host.names(root, "[0-9]+"):
        values = parse_properties(host.read(f"{root}/{number}/properties"))
        if values.get("simd_count") and values.get("drm_render_minor"):
            banks = f"{root}/{number}/mem_banks"
            size = sum(parse_properties(host.read(f"{banks}/{bank}/properties")).get("size_in_bytes", 0) for bank in host.names(banks))
            location = values.get("location_id", 0)
            slots.setdefault(f"{values.get('domain', 0):04x}:{location >> 8:02x}:{location >> 3 & 31:02x}", []).append({
                "index": int(number),
                "gpu_id": host.read(f"{root}/{number}/gpu_id") or None,
                "arch": gfx_name(values.get("gfx_target_version", 0)),
                "uuid": f"GPU-{values['unique_id']:016x}" if values.get("unique_id") else None,
                "memory_mib": size >> 20 or None,
                "render_node": f"/dev/dri/renderD{values['drm_render_minor']}",
            })  # fmt: skip
    return slots


class Amd(Vendor):
    name = "amd"
    title = "AMD"
    pci_vendor = "1002"
    drivers = ("amdgpu",)

    def card(self, function: PciFunction) -> Record | None:
        if function.class_id not in ("0300", "0302", "0380", "1200") or function.device_id in NOT_ACCELERATORS:
            return None
        if function.driver == "radeon":  # only chips from before ROCm use this driver
            return None
        model, arch = CARDS.get(function.device_id, (None, None))
        return {"model": model and f"AMD Instinct {model}", "arch": arch, "virtual": bool(model and model.endswith("VF"))}

    def inspect(self, host: Host, cards: list[Record]) -> Findings:
        findings = Findings(host.read("/sys/module/amdgpu/version") or None)  # the kernel's own amdgpu has no version
        slots = kfd_nodes(host)
        for card in cards:
            nodes = slots.get(card["pci_address"][:-2])
            if not nodes:
                findings.reject([card], "device_lost", "amdgpu holds it, but it is not in the KFD topology")
                continue
            folder = f"/sys/bus/pci/devices/{card['pci_address']}"
            vram = (number_in(host.read(f"{folder}/mem_info_vram_total")) or 0) >> 20
            card.update({key: value for key, value in nodes[0].items() if value is not None})
            card["model"] = card["model"] or host.read(f"{folder}/product_name") or None
            card["memory_mib"] = vram or sum(node["memory_mib"] or 0 for node in nodes) or None
            if INTEGRATED.fullmatch(card["arch"] or ""):
                card["integrated"] = True
            if len(nodes) > 1:
                mode = host.read(f"{folder}/current_compute_partition") or ("CPX" if len(nodes) > 4 else f"1/{len(nodes)}")
                card["partitions"] = [{**node, "profile": mode} for node in nodes]
        return findings

    def support(self, host: Host, cards: list[Record], engine: Record) -> Record:
        files = [KFD, *(f"/dev/dri/{name}" for name in host.names("/dev/dri", "(card|renderD)[0-9]+"))]
        return {"groups": host.groups(files), "order": sorted(node["index"] for nodes in kfd_nodes(host).values() for node in nodes)}

    def busy(self, host: Host, units: list[Record]) -> dict[str, str]:
        root = "/sys/class/kfd/kfd/proc"
        return {
            unit["device"]: f"process {pid}"
            for pid in host.names(root, "[0-9]+")
            for unit in units
            if number_in(host.read(f"{root}/{pid}/vram_{unit['id']}"))
        }

    def judge(self, cards: list[Record], driver_version: str | None, image: Record) -> list[Record]:
        built = re.findall(r"gfx[0-9a-f]+\b(?!-)", image["env"].get("PYTORCH_ROCM_ARCH", ""))
        in_tag = re.search(r":rocm([0-9.]+)", image["name"])
        rocm = version_of(image["env"].get("ROCM_VERSION") or (in_tag[1] if in_tag else None))[:2]
        problems = []
        for model, arch in dict.fromkeys((card["model"], card["arch"]) for card in cards):
            if built and arch:
                if arch not in built:
                    problems.append(problem("arch_unsupported", f"{model} is {arch}, and the image is built for {', '.join(built)}"))
            elif rocm and rocm < FIRST_ROCM.get(arch, ()):
                problems.append(problem("arch_unsupported", f"{model} ({arch}) needs ROCm {dotted(FIRST_ROCM[arch])}, not {dotted(rocm)}"))
            else:
                problems.append(problem("compatibility_unknown", f"Whether {image['name']} has code for {arch or model} is not stated"))
        return problems

    def builds(self, cards: list[Record], driver_version: str | None, wheels: bool) -> list[str]:
        return [f"rocm{each}" for each in WHEELS if wheels and self.fits(cards, driver_version, ROCM_VERSION=each)]

    def launch(self, cards: list[Record], facts: Record, omnia_flags: bool) -> tuple[Record, list[Record]]:
        groups = facts["support"]["groups"]
        # ROCm numbers the devices that it can open in KFD order.
        parts = sorted(((part, card) for card in cards for part in card["partitions"] or [card]), key=lambda pair: pair[0]["index"])
        units = [
            new_unit(
                f"cuda:{n}",
                card,
                number=facts["support"]["order"].index(part["index"]),
                partition=part.get("profile"),
                id=part.get("gpu_id"),
                files=[part["render_node"]],
                gate=part["render_node"],
            )
            for n, (part, card) in enumerate(parts)
        ] or [new_unit("cuda:0", {}, files=[path for path in groups if "renderD" in path])]
        shared = [KFD, *(path for path in groups if omnia_flags and "/card" in path)]
        needed = [*shared, *(path for unit in units for path in unit["files"])]
        spec = new_spec(
            "rocm",
            units=units,
            devices=shared,
            groups=sorted({groups[path] for path in needed if groups.get(path)}),
            selector_variable="ROCR_VISIBLE_DEVICES",
            grant_variables=["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"],
        )
        if omnia_flags:
            spec.update(capabilities=["SYS_PTRACE"], security_options=["seccomp=unconfined"], host_ipc=True)
        absent = [path for path in needed if path not in groups]
        return spec, [problem("device_node_missing", f"Absent on the node itself: {', '.join(absent)}")] if absent else []
