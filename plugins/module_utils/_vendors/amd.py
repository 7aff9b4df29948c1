"""AMD GPUs. The kernel's KFD topology says all that is needed, so the node needs no ROCm tools."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._problems import problem
from .._system.host import Host, PciFunction
from .._system.numbers import dotted, number_in, version_of
from .._types import Card, EngineFacts, ImageTraits, LaunchSpec, Partition, Problem, Support, Unit
from . import amd_health
from .amd_errors import SIGNATURES
from .base import VGA_CLASS, Findings, Packaging, Peak, Product, Toolkit, Vendor, add_identity, missing_device_files, new_spec, new_unit

KFD = "/dev/kfd"
VERSION = "/sys/module/amdgpu/version"  # The kernel's own amdgpu has none.
# VGA, 3D and other display controllers, and processing accelerators.
PCI_CLASSES = ("0300", "0302", "0380", "1200")
TOPOLOGY = ("/sys/class/kfd/kfd/topology/nodes", "/sys/devices/virtual/kfd/kfd/topology/nodes")
# PCI device id -> (model, gfx target). Sources: pci.ids; ROCm's system requirements.
CARDS = {
    "738c": ("MI100", "gfx908"), "740f": ("MI210", "gfx90a"), "7408": ("MI250X", "gfx90a"), "740c": ("MI250X/MI250", "gfx90a"),
    "74a0": ("MI300A", "gfx942"), "74a1": ("MI300X", "gfx942"), "74b5": ("MI300X VF", "gfx942"), "74a5": ("MI325X", "gfx942"),
    "74a2": ("MI308X", "gfx942"), "74b9": ("MI325X VF", "gfx942"),
    "75a0": ("MI350X", "gfx950"), "75a3": ("MI355X", "gfx950"), "75a8": ("MI350P", "gfx950"),
}  # fmt: skip
# Graphics inside Ryzen and older APUs (but for Strix Halo, which ROCm serves), then the ATI chips on server BMCs. Source: pci.ids.
NOT_ACCELERATORS = (
    "1114", "13c0", "1435", "1506", "150e", "15bf", "15c8", "15d8", "15dd", "15e7", "1636", "1638", "163f", "164c", "164d",
    "164e", "1681", "1900", "1901", "1902", "9874", "98e4",
    "4752", "515e", "5159",
)  # fmt: skip
# The targets of APUs, which catch one whose id is not listed. Source: LLVM's AMDGPU processor table.
INTEGRATED = re.compile(r"gfx(902|909|90c|1013|103[3567]|1103|115[^1])")
# The first ROCm release for a target. Source: ROCm's system requirements.
FIRST_ROCM = {"gfx942": (6, 0), "gfx1200": (6, 4), "gfx1201": (6, 4), "gfx950": (7, 0), "gfx1151": (7, 0)}
# With older MEC firmware than this, RCCL needs HSA_NO_SCRATCH_RECLAIM=1. That costs memory, so newer firmware does not get it.
# Source: RCCL's validHsaScratchEnvSetting.
FIRST_RECLAIMING_FIRMWARE = {"gfx942": 177, "gfx950": 24}
# The version of AMD's packaged amdgpu module -> the oldest and the newest ROCm that AMD supports on it; None for all so far.
# Sources: ROCm's user and kernel-space support matrix; the names of AMD's packages.
ROCM_WINDOWS: dict[tuple[int, ...], tuple[tuple[int, ...], tuple[int, ...] | None]] = {
    (6, 0, 5): ((5, 3), (5, 7)), (6, 2, 4): ((5, 5), (6, 1)), (6, 3, 6): ((5, 6), (6, 2)), (6, 7, 0): ((5, 7), (6, 4)),
    (6, 8, 5): ((6, 0), (7, 0)), (6, 10, 5): ((6, 1), (7, 0)), (6, 12, 12): ((6, 1), (7, 2)), (6, 14, 14): ((6, 2), None),
    (6, 16, 6): ((6, 3), None), (6, 16, 13): ((6, 3), None), (6, 19, 14): ((7, 0), None),
}  # fmt: skip
# The ROCm releases that PyTorch's wheels are built for. conda-forge has no ROCm build. Source: PyTorch's binary build matrix.
WHEELS = ("7.2", "7.1", "7.0", "6.4", "6.3", "6.2.4", "6.1", "6.0")
# Later ones, oldest first -> the first PyTorch for each. An earlier PyTorch is not offered them, so its environments keep their digests.
LATER_WHEELS = {"7.14": (2, 14)}
# MI250X is from ROCm's page on its architecture. MI300A and MI325X are scaled from MI300X by their compute units, and have not been
# checked against their datasheets.
PEAKS = (
    Peak("740f", (22.6, None, 181, 181)),  # MI210
    Peak("7408 740c", (23.9, None, 191.5, 191.5)),  # MI250X, each die
    Peak("74a0", (122.6, 490.3, 980.6, 980.6), 0.51),  # MI300A
    Peak("74a1 74b5 74a5 74b9", (163.4, 653.7, 1307, 1307), 0.51),  # MI300X and MI325X
    Peak("75a3", (157.3, None, 2500, 2500), 0.63),  # MI355X
    # These two have less power for each unit, so we assume less. Sources: PyTorch's torchtitan; Hugging Face's list of hardware.
    Peak("75a0", (None, None, 2300, 2300), 0.5),  # MI350X
    Peak("75a8", (None, None, 1153, 1153), 0.5),  # MI350P
)


@dataclass(frozen=True)
class KfdNode:
    """A GPU in the KFD topology: a whole card, or one partition of it."""

    index: int
    gpu_id: str | None
    arch: str | None
    uuid: str | None
    memory_mib: int | None
    render_node: str
    mec_firmware: int


def gfx_name(version: int) -> str | None:
    """Turn KFD's gfx_target_version into LLVM's name: 90010 is gfx90a."""
    if not version:
        return None
    major, minor, stepping = version // 10000, version // 100 % 100, version % 100
    return f"gfx{major}{minor:x}{stepping:x}"


def parse_properties(text: str) -> dict[str, int]:
    """Read one of KFD's properties files, which has a name and a number on each line."""
    return {key: int(value) for key, value in re.findall(r"^(\w+) ([0-9]{1,20})\s*$", text, re.MULTILINE)}


def _memory_mib(host: Host, node_folder: str) -> int | None:
    size = 0
    for bank in host.names(f"{node_folder}/mem_banks"):
        size += parse_properties(host.read(f"{node_folder}/mem_banks/{bank}/properties")).get("size_in_bytes", 0)
    return size // 2**20 or None


def _pci_slot(properties: dict[str, int]) -> str:
    """Return domain:bus:slot. location_id has 8 bits for the bus, 5 for the slot and 3 for the function.

    Some drivers put a partition's number in its highest bits.
    """
    location = properties.get("location_id", 0) & 0xFFFF
    bus, slot = location >> 8, (location >> 3) & 31
    return f"{properties.get('domain', 0):04x}:{bus:02x}:{slot:02x}"


def kfd_nodes(host: Host) -> dict[str, list[KfdNode]]:
    """Return PCI address without its function -> GPU nodes. Partitions of one card differ only in the function."""
    root = next((folder for folder in TOPOLOGY if host.exists(folder)), TOPOLOGY[0])
    slots: dict[str, list[KfdNode]] = {}
    for number in host.names(root, "[0-9]+"):
        folder = f"{root}/{number}"
        properties = parse_properties(host.read(f"{folder}/properties"))
        is_gpu = properties.get("simd_count") and properties.get("drm_render_minor")
        if not is_gpu:
            continue
        node = KfdNode(
            index=int(number),
            gpu_id=host.read(f"{folder}/gpu_id") or None,
            arch=gfx_name(properties.get("gfx_target_version", 0)),
            uuid=f"GPU-{properties['unique_id']:016x}" if properties.get("unique_id") else None,
            memory_mib=_memory_mib(host, folder),
            render_node=f"/dev/dri/renderD{properties['drm_render_minor']}",
            mec_firmware=properties.get("fw_version", 0),
        )
        slots.setdefault(_pci_slot(properties), []).append(node)
    return slots


def _partition(node: KfdNode, mode: str) -> Partition:
    return {
        "index": node.index,
        "gpu_id": node.gpu_id,
        "arch": node.arch,
        "uuid": node.uuid,
        "memory_mib": node.memory_mib,
        "render_node": node.render_node,
        "profile": mode,
    }


def _complete_card(host: Host, card: Card, nodes: list[KfdNode]) -> None:
    """Add what sysfs and the card's KFD nodes say to its record."""
    folder = f"/sys/bus/pci/devices/{card['pci_address']}"
    first = nodes[0]
    card["index"] = first.index
    if first.gpu_id:
        card["gpu_id"] = first.gpu_id
    card["render_node"] = first.render_node
    card["uuid"] = first.uuid
    card["arch"] = first.arch or card["arch"]
    card["model"] = card["model"] or host.read(f"{folder}/product_name")
    vram_mib = (number_in(host.read(f"{folder}/mem_info_vram_total")) or 0) // 2**20
    card["memory_mib"] = vram_mib or sum(node.memory_mib or 0 for node in nodes) or None
    if first.mec_firmware:
        card["mec_firmware"] = first.mec_firmware
    card["signals"] = amd_health.signals_of(host, card["pci_address"])
    if INTEGRATED.fullmatch(card["arch"] or ""):
        card["integrated"] = True
    if len(nodes) > 1:
        guessed_mode = "CPX" if len(nodes) > 4 else f"1/{len(nodes)}"
        mode = host.read(f"{folder}/current_compute_partition") or guessed_mode
        card["partitions"] = [_partition(node, mode) for node in nodes]


def _image_rocm(image: ImageTraits) -> tuple[int, ...]:
    """Return an image's major and minor ROCm version, from its environment or else its tag. Empty if unknown."""
    in_tag = re.search(r":rocm([0-9.]+)", image["name"])
    return version_of(image["env"].get("ROCM_VERSION") or (in_tag[1] if in_tag else None))[:2]


def _judge_model(model: str, arch: str | None, image: ImageTraits) -> list[Problem]:
    """Judge by the targets that the image lists, or else by its ROCm version. A family, such as gfx11-generic, may have any card."""
    targets = re.findall(r"gfx[\w-]+", image["env"].get("PYTORCH_ROCM_ARCH", ""))
    if arch in targets:
        return []
    if targets and arch and all(re.fullmatch("gfx[0-9a-f]+", target) for target in targets):
        return [problem("arch_unsupported", f"{model} is {arch}, and the image is built for {', '.join(targets)}")]
    rocm = _image_rocm(image)
    needed = FIRST_ROCM.get(arch or "", ())
    if rocm and rocm < needed:
        return [problem("arch_unsupported", f"{model} ({arch}) needs ROCm {dotted(needed)}, not {dotted(rocm)}")]
    return [problem("compatibility_unknown", f"Whether {image['name']} has code for {arch or model} is not stated")]


def _judge_driver(driver_version: str | None, image: ImageTraits) -> list[Problem]:
    """Warn of a ROCm outside the driver's window. It often works, so the probe decides, but the warning stays."""
    oldest, newest = ROCM_WINDOWS.get(version_of(driver_version)[:3], ((), None))
    rocm = _image_rocm(image)
    window = f"On amdgpu {driver_version}, AMD supports ROCm {dotted(oldest)} {f'to {dotted(newest)}' if newest else 'and later'}"
    if rocm and (rocm < oldest or (newest and rocm > newest)):
        return [problem("driver_unsupported", f"{window}, and the image has {dotted(rocm)}")]
    if not rocm and newest and image["name"].endswith("rocm/pytorch:latest"):
        return [problem("driver_unsupported", f"{window}, and {image['name']} follows the newest")]
    return []


def _unit(card: Card, partition: Partition | None, kfd_order: list[int]) -> Unit:
    """Return the unit for a partition, or for a card that has none. It has no device name yet."""
    node = partition or card
    index = node["index"]
    if index is None:
        raise AssertionError("Only Gaudi's cards can lack an index")
    unit = new_unit("", card)
    unit["number"] = kfd_order.index(index)
    unit["partition"] = partition["profile"] if partition else None
    unit["id"] = node.get("gpu_id")
    unit["files"] = [node["render_node"]]
    unit["gate"] = node["render_node"]
    return unit


def _units(cards: list[Card], support: Support) -> list[Unit]:
    if not cards:
        unit = new_unit("cuda:0")
        unit["files"] = [path for path in support["groups"] if "renderD" in path]
        return [unit]
    units = []
    for card in cards:
        if card["partitions"]:
            units += [_unit(card, partition, support["order"]) for partition in card["partitions"]]
        else:
            units.append(_unit(card, None, support["order"]))
    # ROCm numbers the devices that it can open in KFD order.
    units.sort(key=lambda unit: unit["number"])
    for position, unit in enumerate(units):
        unit["device"] = f"cuda:{position}"
    return units


class Amd(Vendor):
    name = "amd"
    title = "AMD"
    pci_vendor = "1002"
    drivers = ("amdgpu",)
    toolkit = Toolkit("ROCm", "ROCM_VERSION", torch_key="hip", prefixes=("ROCM", "HIP"))
    packaging = Packaging("rocm[0-9.]+", "rocm", size=25e9, in_conda=False, on_pypi=False)  # The size is a guess.
    monitor = "rocm-smi"
    # Source: the tags in use in ROCm's own projects.
    images = (
        "docker.io/rocm/pytorch:rocm7.2.4_ubuntu24.04_py3.12_pytorch_release_2.10.0",
        "docker.io/rocm/pytorch:rocm6.3.2_ubuntu22.04_py3.10_pytorch_release_2.4.0",
    )
    omnia_images = ("docker.io/rocm/pytorch:latest",)
    peaks = PEAKS
    signs = amd_health.SIGNS
    signatures = SIGNATURES
    device_variables = ("GPU_DEVICE_ORDINAL",)

    def identify(self, function: PciFunction) -> Product | None:
        if function.class_id not in PCI_CLASSES or function.device_id in NOT_ACCELERATORS:
            return None
        if function.driver == "radeon":  # only chips from before ROCm use this driver
            return None
        if function.device_id not in CARDS:
            return Product()
        model, arch = CARDS[function.device_id]
        return Product(f"AMD Instinct {model}", arch, virtual=model.endswith("VF"))

    def names_in_log(self, card: Card) -> list[str]:
        """KFD names a card that it turns down only by its model."""
        return [*super().names_in_log(card), f"device {card['pci_id']}"]

    def keeps_its_lanes(self, card: Card) -> bool:
        """A Radeon gives up lanes when it is idle."""
        return card["pci_class"] != VGA_CLASS

    def inspect(self, host: Host, cards: list[Card]) -> Findings:
        findings = Findings(host.read(VERSION) or None)
        slots = kfd_nodes(host)
        for card in cards:
            folder = f"/sys/bus/pci/devices/{card['pci_address']}"
            add_identity(card, *(host.read(f"{folder}/{name}") for name in ("serial_number", "product_number", "vbios_version")))
            nodes = slots.get(card["pci_address"].rpartition(".")[0])
            if nodes:
                _complete_card(host, card, nodes)
            else:
                findings.reject([card], "device_lost", "amdgpu holds it, but it is not in the KFD topology")
        return findings

    def support(self, host: Host, cards: list[Card], engine: EngineFacts) -> Support:
        dri_files = [f"/dev/dri/{name}" for name in host.names("/dev/dri", "(card|renderD)[0-9]+")]
        order = sorted(node.index for nodes in kfd_nodes(host).values() for node in nodes)
        return {"groups": host.groups([KFD, *dri_files]), "order": order, "kernels_own": not host.read(VERSION)}

    def busy(self, host: Host, units: list[Unit]) -> dict[str, str]:
        """A unit is in use while a process has memory on it."""
        root = "/sys/class/kfd/kfd/proc"
        users = {}
        for pid in host.names(root, "[0-9]+"):
            for unit in units:
                if number_in(host.read(f"{root}/{pid}/vram_{unit['id']}")):
                    users[unit["device"]] = f"process {pid}"
        return users

    def judge(self, cards: list[Card], driver_version: str | None, image: ImageTraits) -> list[Problem]:
        problems = _judge_driver(driver_version, image)
        for model, arch in dict.fromkeys((card["model"], card["arch"]) for card in cards):
            problems += _judge_model(model, arch, image)
        return problems

    def builds(self, cards: list[Card], driver_version: str | None, wheels: bool, torch: str = "") -> list[str]:
        if not wheels:
            return []
        fitting = [release for release in WHEELS if self.fits(cards, driver_version, ROCM_VERSION=release)]
        for release, first_torch in LATER_WHEELS.items():
            if version_of(torch) >= first_torch:
                is_unsupported = _judge_driver(driver_version, {"name": "", "env": {"ROCM_VERSION": release}})
                fitting = [*fitting, release] if is_unsupported else [release, *fitting]
        return [f"rocm{release}" for release in fitting]

    def launch(
        self, cards: list[Card], support: Support, engine: EngineFacts, cpu_name: str, omnia_flags: bool
    ) -> tuple[LaunchSpec, list[Problem]]:
        groups = support["groups"]
        spec = new_spec("rocm", _units(cards, support))
        spec["devices"] = [KFD]
        spec["selector_variable"] = "ROCR_VISIBLE_DEVICES"
        # torch 2.4 and 2.5 count the cards by this alone, and then use some that ROCR_VISIBLE_DEVICES hides.
        spec["ordinal_variable"] = "HIP_VISIBLE_DEVICES"
        if any(0 < card.get("mec_firmware", 0) < FIRST_RECLAIMING_FIRMWARE.get(card["arch"] or "", 0) for card in cards):
            spec["env"]["HSA_NO_SCRATCH_RECLAIM"] = "1"
        if support.get("kernels_own"):
            # It lacks the calls by which ROCm up to 7.2 shares memory between processes, and this chooses DMA-BUF instead.
            # AMD's package has them, and AMD found races in DMA-BUF. Sources: ROCm/ROCR-Runtime#270; ROCm/rocm-systems#1744.
            spec["env"]["HSA_ENABLE_IPC_MODE_LEGACY"] = "0"
        spec["grant_variables"] = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]
        if omnia_flags:
            spec["devices"] += [path for path in groups if "/card" in path]
            spec["capabilities"] = ["SYS_PTRACE"]
            spec["security_options"] = ["seccomp=unconfined"]
            spec["host_ipc"] = True
        needed = spec["devices"] + [path for unit in spec["units"] for path in unit["files"]]
        spec["groups"] = sorted({groups[path] for path in needed if groups.get(path)})
        return spec, missing_device_files(needed, support)
