"""Synthetic fleets of H100 nodes, as report entries."""

from plugins.plugin_utils._planning import verdicts
from plugins.plugin_utils._report import entries
from plugins.plugin_utils._settings.groups import NodeSettings
from plugins.plugin_utils._settings.reading import Settings

DEFAULTS = Settings(lambda _name: None).read(NodeSettings)
MODEL = "NVIDIA H100 80GB HBM3"
HEALTHY = {"float32": 51.0, "bfloat16": 700.0}


def device(index, factor, rng, noise=0.02):
    return {
        "device": f"cuda:{index}",
        "pci_address": f"0000:{0x1A + 16 * index:02x}:00.0",
        "pci_id": "10de:2330",
        "uuid": f"GPU-{index}",
        "model": MODEL,
        "partition": None,
        "status": "pass",
        "matrix_size": 4096,
        "matmul_tflops": {name: round(rate * factor * rng.gauss(1, noise), 1) for name, rate in HEALTHY.items()},
    }


def node(devices, driver="580.105.08"):
    return {
        "status": entries.status([], devices),
        "checked_at": "2026-12-25T06:00:00Z",
        "vendor": "nvidia",
        "accelerator": f"{len(devices)} x {devices[0]['model']}",
        "cpu": "Xeon",
        "driver_version": driver,
        "engine": "nerdctl",
        "namespace": "default",
        "image": {
            "name": "nvcr.io/nvidia/pytorch:25.12-py3",
            "digest": "sha256:" + "3f" * 32,
            "local_reference": None,
            "created": "2025-12-15T10:00:00.123456789Z",
            "recipe": None,
        },
        "candidate_image": None,
        "active_digest": None,
        "active_recipe": None,
        "rejected_images": [],
        "run_flags": [],
        "verify_level": "smoke",
        "torch_version": "2.10.0",
        "torch_file": None,
        "devices": devices,
        "allreduce": None,
        "network_allreduce": None,
        "problems": [],
        "versions": {},
    }


def judged(rng, nodes, factor_of, history=None, is_error=False):
    """Measure, compare and measure again, as a run does. factor_of(host, index) is a device's true speed."""

    def measure(host):
        return [device(index, factor_of(host, index), rng) for index in range(8)]

    fleet = {host: node(measure(host)) for host in (f"gpu{number:04}" for number in range(nodes))}
    norms = verdicts.peer_norms(fleet)
    for host, entry in fleet.items():
        suspected = verdicts.suspicions(entry, norms, (history or {}).get(host, {}), DEFAULTS)
        entry["problems"] += verdicts.accuse(entry["devices"], suspected, measure(host), is_error)
        entry["status"] = entries.status(entry["problems"], entry["devices"])
    return fleet
