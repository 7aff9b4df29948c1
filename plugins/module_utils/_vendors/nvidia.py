"""NVIDIA GPUs."""

from __future__ import annotations

import os

from .._problems import problem
from .._system.host import Host, PciFunction
from .._system.kernel_log import Line
from .._system.numbers import dotted, version_of
from .._types import Card, EngineFacts, ImageTraits, LaunchSpec, Problem, Support, Unit
from . import nvidia_cuda, nvidia_driver, nvidia_errors, nvidia_health, nvidia_smi, nvidia_toolkit, pytorch_builds
from .base import Findings, Packaging, Peak, Product, Toolkit, Vendor, new_spec, new_unit

# PCI device id -> (model, compute capability), for when nvidia-smi cannot say. Sources: pci.ids; NVIDIA's list of CUDA GPUs.
CARDS = {
    "15f8": ("Tesla P100", "6.0"), "1eb8": ("Tesla T4", "7.5"), "2236": ("NVIDIA A10", "8.6"), "27b8": ("NVIDIA L4", "8.9"),
    "26b9": ("NVIDIA L40S", "8.9"), "2330": ("NVIDIA H100 SXM", "9.0"), "2331": ("NVIDIA H100 PCIe", "9.0"),
    "2335": ("NVIDIA H200", "9.0"), "2901": ("NVIDIA B200", "10.0"),
    **dict.fromkeys(("1db1", "1db4", "1db5", "1db6"), ("Tesla V100", "7.0")),
    **dict.fromkeys(("20b0", "20b2", "20b5", "20f1"), ("NVIDIA A100", "8.0")),
}  # fmt: skip
# T4's share is one measurement from NVIDIA's forum. V100 and L4 have not been checked against their datasheets.
PEAKS = (
    Peak("1db1 1db5", (15.7, None, None, 125)),  # V100 SXM
    Peak("1eb8", (8.1, None, None, 65), 0.37),  # T4, which its 70 W hold back
    Peak("1db4 1db6", (14, None, None, 112)),  # V100 PCIe
    Peak("1df6", (16.4, None, None, 130)),  # V100S
    Peak("27b8", (30.3, 60, 121, 121)),  # L4
    Peak("26b9", (91.6, 183, 362, 362)),  # L40S
    Peak("20b0 20b2", (19.5, 156, 312, 312), 0.87),  # A100 SXM
    Peak("20b5 20f1", (19.5, 156, 312, 312), 0.81),  # A100 PCIe
    Peak("2331", (51, 378, 756, 756)),  # H100 PCIe
    Peak("2330 2335 2342 2348", (67, 494.5, 989, 989), 0.80),  # H100 and H200 SXM, GH200
    Peak("2901", (80, 1125, 2250, 2250), 0.78),  # B200
    Peak("2941", (80, 1250, 2500, 2500), 0.73),  # GB200
    # From here on, the ids are from pci.ids and the README of NVIDIA's open kernel modules.
    Peak("3182", (80, 1125, 2250, 2250), 0.79),  # B300
    Peak("31c2 31c3", (80, 1250, 2500, 2500)),  # GB300
    # Sources: NVIDIA's product pages and its white paper on RTX PRO Blackwell, as others quote them.
    Peak("2321 233b", (60, 417.5, 835.5, 835.5)),  # H100 NVL and H200 NVL
    Peak("2bb1", (126, 251.9, 503.8, 503.8)),  # RTX PRO 6000 Blackwell Workstation Edition
    Peak("2bb4", (109.7, 219.5, 438.9, 438.9), 0.5),  # its Max-Q, for whose 300 W we assume less
    Peak("2bb5", (None, None, 500, 500)),  # its Server Edition
    # Source: the table in PyTorch's torchtitan.
    Peak("2329 232c 230e", (None, None, 148, 148)),  # H20
    # Sources: NVIDIA's datasheets, as PyTorch Lightning and astroC86/gpu-datasheet have them.
    Peak("26b5", (90.5, 90.5, 181, 181)),  # L40
    Peak("2235", (37.4, 74.8, 149.7, 149.7)),  # A40
    Peak("2236", (31.2, 62.5, 125, 125), 0.5),  # A10, for whose 150 W we assume less
)
UVM = "/dev/nvidia-uvm"
WSL_DEVICE = "/dev/dxg"  # does the work of all the driver's device files there
IMEX_CHANNELS = "/dev/nvidia-caps-imex-channels"


class Nvidia(Vendor):
    name = "nvidia"
    title = "NVIDIA"
    pci_vendor = "10de"
    drivers = ("nvidia",)
    toolkit = Toolkit("CUDA", "CUDA_VERSION", torch_key="cuda", prefixes=("CUDA", "CUDNN", "NCCL_ROOT"))
    packaging = Packaging("cu[0-9]{3}", "cuda", size=13e9)  # measured with conda
    monitor = "nvidia-smi"
    # Sources: NVIDIA's container release notes; the Docker release matrix in pytorch/test-infra.
    images = (
        "nvcr.io/nvidia/pytorch:25.12-py3",  # CUDA 13.1: driver 580, Turing to Blackwell
        "nvcr.io/nvidia/pytorch:25.03-py3",  # CUDA 12.8: driver 525, Turing to Blackwell
        "docker.io/pytorch/pytorch:2.13.0-cuda12.6-cudnn9-runtime",  # driver 525, Maxwell to Hopper
    )
    omnia_images = ("nvcr.io/nvidia/pytorch:23.12-py3",)
    peaks = PEAKS
    signs = nvidia_health.SIGNS
    signatures = nvidia_errors.SIGNATURES

    def identify(self, function: PciFunction) -> Product | None:
        if function.class_id not in ("0300", "0302"):  # NVSwitches are 0680, audio 0403
            return None
        if function.device_id not in CARDS:
            return Product()
        model, arch = CARDS[function.device_id]
        return Product(model, arch)

    def off_bus(self, host: Host) -> list[PciFunction]:
        """WSL2 and sandboxes such as gVisor pass the driver on without the bus."""
        has_driver = host.exists("/dev/nvidiactl") or host.exists(WSL_DEVICE)
        answer = nvidia_driver.smi(host, "-q", "-x") if has_driver else None
        listing = nvidia_smi.parse_xml(answer.stdout) if answer else None
        gpus = listing["gpus"] if listing else []
        return [PciFunction(gpu["pci_address"], self.pci_vendor, gpu["device_id"] or "ffff", "0302", "nvidia") for gpu in gpus]

    def unserved(self, host: Host) -> list[str]:
        if "nvidia,tegra" in host.read("/proc/device-tree/compatible") or host.exists("/etc/nv_tegra_release"):
            return ["the GPU of an NVIDIA Jetson, which needs NVIDIA's own images and runtime for Tegra"]
        if any(function.vendor_id == self.pci_vendor and function.class_id.startswith("03") for function in host.pci_functions()):
            return []  # The admin has us ignore it.
        answer = nvidia_driver.smi(host, "-q", "-x")
        if host.exists("/dev/nvidia0") or (answer is not None and "<gpu id=" in answer.stdout):
            return ["an NVIDIA GPU that is not on the PCI bus, and that its driver does not offer in the usual way"]
        return []

    def judge_switches(self, lines: list[Line]) -> list[Problem]:
        return nvidia_health.judge_switches(lines)

    def inspect(self, host: Host, cards: list[Card]) -> Findings:
        return nvidia_driver.inspect(host, cards)

    def judge_network(self, host: Host, cards: list[Card]) -> list[Problem]:
        """The open kernel modules reach the adapters through DMA-BUF. The closed ones need a module for it."""
        is_loaded = any(host.exists(f"/sys/module/{name}") for name in ("nvidia_peermem", "nv_peer_mem"))
        version = host.read("/proc/driver/nvidia/version")
        if is_loaded or not version or "Open Kernel Module" in version or not any(nvidia_cuda.is_for_data_centres(card) for card in cards):
            return []
        return [problem("gpudirect_missing", "The node has active RDMA ports and the closed kernel modules, but no nvidia_peermem")]

    def support(self, host: Host, cards: list[Card], engine: EngineFacts) -> Support:
        support = nvidia_toolkit.inspect(host, engine)
        support["uvm"] = any(host.exists(path) for path in (UVM, support.get("driver_root", "") + UVM, WSL_DEVICE))
        support["imex"] = [f"{IMEX_CHANNELS}/{name}" for name in host.names(IMEX_CHANNELS, "channel[0-9]+")]
        # The driver numbers all the cards that are bound to it, those that the admin has us ignore included.
        bound = [function for function in host.pci_functions() if function.driver in self.drivers]
        if any(card.get("off_bus") for card in cards):
            bound = self.off_bus(host)
        support["held"] = [function.address for function in bound if self.identify(function)]
        return support

    def prepare(self, host: Host, cards: list[Card], engine: EngineFacts, check: bool) -> bool:
        support = nvidia_toolkit.inspect(host, engine)
        names = nvidia_toolkit.cdi_names(support)
        outdated = engine["gpu_method"] == "cdi" and _has_uuids(names) and not _uuids(cards) <= set(names)
        obstacles = nvidia_toolkit.obstacles(support, engine, ["all", *_uuids(cards)])
        needed = outdated or any(each["code"] != "driver_in_container" for each in obstacles)  # No installation mends that.
        if needed and not check:
            nvidia_toolkit.install(host, engine, support)
        return needed

    def busy(self, host: Host, units: list[Unit]) -> dict[str, str]:
        return nvidia_driver.users(host, [unit for unit in units if unit["pci_address"]])

    def judge(self, cards: list[Card], driver_version: str | None, image: ImageTraits) -> list[Problem]:
        problems = nvidia_cuda.judge_driver(cards, driver_version, image)
        one_of_each_model = {(card["model"], card["arch"]): card for card in cards}
        for card in one_of_each_model.values():
            problems += nvidia_cuda.judge_gpu(card, image)
        return problems

    def builds(self, cards: list[Card], driver_version: str | None, wheels: bool, torch: str = "") -> list[str]:
        """Only wheels drop old cards early. conda-forge keeps CUDA 12 to cuDNN 9.10, the last that serves them."""
        versions = list(nvidia_cuda.BUILDS)
        capabilities = [version_of(card["arch"]) for card in cards]
        if wheels and any(capability and capability < pytorch_builds.TURING for capability in capabilities):
            versions = [cuda for cuda in versions if cuda <= pytorch_builds.LAST_CUDA_FOR_OLD_CARDS]
        fitting = [cuda for cuda in versions if self.fits(cards, driver_version, CUDA_VERSION=dotted(cuda))]
        return [f"cu{major}{minor}" for major, minor in fitting]

    def judge_pypi(self, cards: list[Card], driver_version: str | None, torch: str) -> list[Problem]:
        wheels = pytorch_builds.wheels_of(torch)
        if not wheels:
            return []
        # PyTorch's own images hold its wheels, so the same rules apply.
        image: ImageTraits = {"name": f"pytorch/pytorch:{torch}", "env": {"CUDA_VERSION": dotted(wheels.cuda_on_pypi)}}
        return self.judge(cards, driver_version, image)

    def launch(
        self, cards: list[Card], support: Support, engine: EngineFacts, cpu_name: str, omnia_flags: bool
    ) -> tuple[LaunchSpec, list[Problem]]:
        units = _units(cards, support, engine)
        all_cards = len(cards) == len(support["held"]) and not any(card["partitions"] for card in cards)
        spec = new_spec("cuda", units)
        spec["gpus"] = {"method": engine["gpu_method"], "kind": nvidia_toolkit.KIND, "all": all_cards}
        spec["env"] = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        # Images say "all", which NVIDIA's runtime obeys.
        spec["env_without_devices"] = {"NVIDIA_VISIBLE_DEVICES": "void"}
        spec["selector_variable"] = "CUDA_VISIBLE_DEVICES"
        spec["grant_variables"] = ["CUDA_VISIBLE_DEVICES"]
        spec["hints"] = {"cdi_missing": nvidia_toolkit.describe_cdi(support, engine)}
        spec["devices"] = support.get("imex", [])
        if len(cards) > 1 and engine["gpu_method"] != "host":
            # From 2.24, NCCL otherwise shares memory by calls that seccomp blocks, and that forward compatibility lacks.
            spec["env"]["NCCL_CUMEM_HOST_ENABLE"] = "0"
        if support["hook"]:
            spec["path"] = [os.path.dirname(support["hook"])]
        if engine["gpu_method"] == "hook" and "containerd_folder" in engine:  # nerdctl starts the hook through containerd.
            spec["path"].append(engine["containerd_folder"])
        if support.get("promised"):
            return spec, []
        return spec, _obstacles(units, all_cards, support, engine)


def _has_uuids(cdi_names: list[str]) -> bool:
    """Return whether the CDI specs name devices by UUID. Older toolkits write only indexes."""
    return any(name.startswith(("GPU-", "MIG-")) for name in cdi_names)


def _uuids(cards: list[Card]) -> set[str]:
    """Return the known UUIDs of the MIG instances, and of the cards that have none."""
    uuids: list[str | None] = []
    for card in cards:
        if card["partitions"]:
            uuids += [partition["uuid"] for partition in card["partitions"]]
        else:
            uuids.append(card["uuid"])
    return {uuid for uuid in uuids if uuid}


def _units_of_card(card: Card, index: int) -> list[Unit]:
    """Return a unit for each MIG instance, or one for the whole card, with ids by index and no device names yet."""
    whole = new_unit("", card)
    whole["number"] = index
    if card.get("minor") is not None:
        whole["gate"] = f"/dev/nvidia{card['minor']}"
    if not card["partitions"]:
        return [{**whole, "id": str(index), "partition": "vGPU" if card["virtual"] else None}]
    return [
        {**whole, "id": f"{index}:{instance['index']}", "partition": instance["profile"] or "MIG", "uuid": instance["uuid"]}
        for instance in card["partitions"]
    ]


def _units(cards: list[Card], support: Support, engine: EngineFacts) -> list[Unit]:
    if not cards:
        return [{**new_unit("cuda:0"), "id": "0"}]
    units = []
    for card in cards:
        units += _units_of_card(card, support["held"].index(card["pci_address"]))
    names = nvidia_toolkit.cdi_names(support)
    only_indexes = engine["gpu_method"] == "cdi" and bool(names) and not _has_uuids(names)
    for position, unit in enumerate(units):
        unit["device"] = f"cuda:{position}"
        unit["selector"] = unit["uuid"]
        if unit["uuid"] and not only_indexes:
            unit["id"] = unit["uuid"]
    return units


def _obstacles(units: list[Unit], all_cards: bool, support: Support, engine: EngineFacts) -> list[Problem]:
    """Return the first thing that would keep these units out of a container."""
    requested = ["all"] if all_cards else [unit["id"] for unit in units if unit["id"]]
    problems = nvidia_toolkit.obstacles(support, engine, requested)
    if problems:
        return problems
    if engine["gpu_method"] == "cdi" and not all_cards:
        names = nvidia_toolkit.cdi_names(support)
        undefined = [name for name in requested if name not in names]
        if undefined:
            return [problem("cdi_stale", f"The CDI spec does not define {', '.join(undefined)}")]
    if not support["uvm"] and engine["gpu_method"] != "hook":  # The hook creates it on demand.
        remedy = "Run nvidia-modprobe -u -c=0 on the node, and at every boot."
        return [problem("device_node_missing", f"CUDA needs the nvidia_uvm module: {UVM}: no such file or directory", remedy)]
    return []
