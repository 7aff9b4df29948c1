"""Nodes of well-known builds, with their PCI trees and their vendors' own links, whose copies have been measured.

The rates are round figures of the right order, and model-labelled. The cube mesh is the DGX-1's, and the dies are an MI250 node's.
"""

import copy
import itertools
import json
import random
import struct

from lab import fleet, hardware

from plugins.module_utils._node import allreduce
from plugins.module_utils._system import probing
from plugins.module_utils._system.host import Host
from plugins.module_utils._system.process import Outcome
from plugins.module_utils._vendors.base import new_spec, new_unit

ACS_ON, ACS_OFF = 0x1D, 0  # what Linux sets where there is an IOMMU
CUBE_MESH = {"01": 1, "02": 1, "03": 2, "04": 2, "12": 2, "13": 1, "15": 2, "23": 2, "26": 1, "37": 1}
CUBE_MESH |= {"45": 1, "46": 1, "47": 2, "56": 2, "57": 1, "67": 2}
DIES = {"01": 4, "23": 4, "45": 4, "67": 4, "06": 2, "24": 2, "02": 1, "13": 1, "15": 1, "37": 1, "46": 1, "57": 1}
ALL_PAIRS = [f"{one}{other}" for one, other in itertools.combinations(range(8), 2)]
# name -> backend, cards, two cards -> the number of the vendor's links between them, GB/s for each of those
BUILDS = {
    "nvswitch": ("cuda", 8, dict.fromkeys(ALL_PAIRS, 18), 21),
    "four on a board": ("cuda", 4, dict.fromkeys(ALL_PAIRS, 4), 23),
    "cube mesh": ("cuda", 8, CUBE_MESH, 24),
    "bridges in pairs": ("cuda", 8, dict.fromkeys(("01", "23", "45", "67"), 12), 22),
    "two with a bridge": ("cuda", 2, {"01": 12}, 22),
    "switches": ("cuda", 8, {}, 0),
    "mi250": ("rocm", 8, DIES, 37),
    "mi300x": ("rocm", 8, dict.fromkeys(ALL_PAIRS, 1), 48),
}


def config_space(acs):
    """A bridge's 4 KiB: error reporting first, and then ACS if it has that."""
    space = bytearray(4096)
    struct.pack_into("<I", space, 0x100, 0x0001 | 1 << 16 | (0 if acs is None else 0xF24 << 20))
    if acs is not None:
        struct.pack_into("<IHH", space, 0xF24, 0x000D | 1 << 16, 0x5F, acs)
    return bytes(space)


def port_above(card):
    return f"0000:{0xA2 + card // 2 * 4:02x}:{card % 2:02x}.0"


class Machine:
    """Two cards share each switch, and two switches each socket. rates has what every pair really reaches."""

    slurm_job = None

    def __init__(self, folder, build, acs=ACS_OFF, iommu=None):
        self.tree, self.rng = hardware.Tree(folder), random.Random(build)
        self.backend, self.count, own, gbps = BUILDS[build]
        self.pairs = list(itertools.permutations(range(self.count), 2))
        self.own = {pair: own.get(f"{min(pair)}{max(pair)}", 0) for pair in self.pairs}
        self.rates = {pair: self.own[pair] * gbps or self._other_rate(*pair) for pair in self.pairs}
        self.without_peer_access = {pair for pair in self.pairs if build == "cube mesh" and not self.own[pair]}
        self.printed = {"allreduce.py": {"ranks": self.count, "library": "nccl", "bus_gbps": 200.0}}  # instead of measuring
        self.wrong, self.requests = set(), {}
        for card in range(self.count):
            self._plug(card, acs, iommu)
        self.describe_links()
        self.devices = [fleet.device(card, 1, self.rng, 0) for card in range(self.count)]
        units = [{**new_unit(""), **device, "number": card} for card, device in enumerate(self.devices)]
        self.deployment = {"spec": new_spec(self.backend, units), "vendor": "nvidia" if self.backend == "cuda" else "amd"}

    def _other_rate(self, one, other):
        if self.backend == "rocm":  # through further dies, over wide links or narrow ones
            return 70 if {one, other} in ({1, 7}, {3, 5}) else 35
        if one // 2 == other // 2:
            return 26
        return 19 if one // 4 == other // 4 else 11 - 3 * (one > other)

    def _plug(self, card, acs, iommu):
        bus = 0xA0 + card // 2 * 4
        way = [f"0000:{bus:02x}:01.0", f"0000:{bus + 1:02x}:00.0", port_above(card), hardware.address(card)]
        folder = f"sys/devices/pci0000:{bus:02x}"
        for address, control in zip(way, (ACS_ON, None, acs, None)):
            folder += f"/{address}"
            self.tree.write(f"{folder}/max_link_width", "16\n").with_name("config").write_bytes(config_space(control))
            link = self.tree.root / "sys/bus/pci/devices" / address
            if not link.is_symlink():
                link.symlink_to(self.tree.root / folder)
        cpu = card // 2 * 16  # Each switch has a NUMA node of its own.
        self.tree.write(f"{folder}/local_cpulist", f"{cpu}-{cpu + 15}\n")
        self.tree.write(f"/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id", f"{card // 4}\n")
        if iommu:
            group = self.tree.write(f"/sys/kernel/iommu_groups/{card}/type", f"{iommu}\n").parent
            (self.tree.root / folder / "iommu_group").symlink_to(group)

    def describe_links(self):
        """Let the driver say what is in own."""
        if self.backend == "rocm":
            for card in range(self.count):
                hardware.kfd_node(self.tree, 2 + card, card, 128 + card)
            for (one, other), links in self.own.items():
                text = f"type 11\nnode_from {2 + one}\nnode_to {2 + other}\nweight {15 if links else 30}\nmax_bandwidth {50000 * links}\n"
                self.tree.write(f"/sys/class/kfd/kfd/topology/nodes/{2 + one}/io_links/{other}/properties", text)
        cards = range(self.count)
        cells = {pair: f"NV{links}" if links else "SYS" for pair, links in self.own.items()}
        lines = ["\t\x1b[4m" + "\t".join([*(f"GPU{card}" for card in cards), "NIC0", "CPU Affinity", "GPU NUMA ID"]) + "\x1b[0m"]
        lines += ["\t".join([f"GPU{one}", *(cells.get((one, other), " X ") for other in cards), "PXB", "0-15", "N/A"]) for one in cards]
        lines += ["\t".join(["NIC0", *["PXB"] * self.count, " X "]), "", "Legend:", "", "  X    = Self"]
        self.topo = Outcome(0, "\n".join(lines), "")

    def slow_down(self, pairs, factor):
        for pair in pairs:
            self.rates[pair] *= factor

    def run(self, script, request, *_arguments, **_options):
        """Answer as the container would."""
        self.requests[script] = json.loads(request)
        cards = [int(each["device"].partition(":")[2]) for each in self.requests[script]["devices"]]
        pairs = []
        for (source, one), (target, other) in itertools.permutations(enumerate(cards), 2):
            result = {"gbps": float(f"{self.rates[one, other] * self.rng.gauss(1, 0.03):.3g}")}
            if (one, other) in self.wrong:
                result = {"wrong": "element [7] is 0, not 5"}
            pairs.append({"source": source, "target": target, "peer_access": (one, other) not in self.without_peer_access, **result})
        return Outcome(0, probing.MARK + json.dumps(self.printed.get(script, {"pairs": pairs})), "")

    def probe(self, cards=None):
        """Return what the tests of these cards together come to, as the node's entry."""
        machine = self

        class WithTool(Host):
            def tool(self, *words):
                return machine.topo if words == ("nvidia-smi", "topo", "-m") else None

        units = [unit for card, unit in enumerate(self.deployment["spec"]["units"]) if cards is None or card in cards]
        result = allreduce.within_node(self, units, 60, WithTool(str(self.tree.root)))
        return {**fleet.node(copy.deepcopy(self.devices)), **{key: result[key] for key in ("allreduce", "links", "problems")}}
