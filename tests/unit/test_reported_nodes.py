"""Nodes that were rebuilt from public reports, against their answers, which are model-labelled. test_health.py has our own."""

import json
import re

import pytest
from lab import hardware

from plugins.module_utils._registry import oci
from plugins.module_utils._system.host import pci_address
from unit.builders import accelerator, codes, entry, facts, plan
from unit.test_detection import summary
from unit.test_real_hardware import ngc_node

ANSWERS = {
    "gpu-lost.xml": ("nvidia", "degraded", [True, False], ["device_lost"]),
    "recovery-action.xml": ("nvidia", "degraded", [True, False], ["reset_needed"]),
    "remap-failure.xml": ("nvidia", "degraded", [True, False], ["memory_failed"]),
    "ecc-uncorrectable.xml": ("nvidia", "ready", [True, True], ["ecc_errors"]),
    "pcie-x8.xml": ("nvidia", "ready", [True, True], ["link_degraded"]),
    "amd-ras.json": ("amd", "ready", [True, True], ["ecc_errors"]),
    "jetson.json": ("cpu", "ready", [], ["accelerator_unused"]),
    "intel-max.json": ("cpu", "ready", [], ["accelerator_unused"]),
    "control-addressing-mode.xml": ("nvidia", "ready", [True, True], []),
    "control-gb10.json": ("nvidia", "ready", [True], []),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_each_node_gets_its_answer(tree, captures, name):
    path = captures.parent / "cases/nodes" / name
    node = json.loads(path.read_text()) if name.endswith(".json") else {"smi": name}
    listing = path.with_name(node["smi"]).read_text() if "smi" in node else None
    for function in node.get("pci") or [(pci_address(card), "10de", "2330", "0302", "nvidia") for card in re.findall('id="(.*)"', listing)]:
        tree.pci(*function)
    for file, text in node.get("files", {}).items():
        tree.write(file, text)
    if listing:
        tree.tool("nvidia-smi", "-q -x", listing)
    found = accelerator(tree)
    assert summary(found) == ANSWERS[name]
    assert all(each["message"].startswith("0000:19:00.0") for each in found["problems"] if found["devices"])


def test_a_real_capture_with_five_faults_put_in(tree, captures):
    text = (captures / "nvidia/smi-xml/qx-h100.xml").read_text()
    for card in re.findall('<gpu id="(.*)"', text):
        tree.pci(pci_address(card), "10de", "2330", "0302", "nvidia")
    faults = {
        "remapped_row_failure": "Yes",
        "dram_uncorrectable": "57",
        "current_link_width": "1x",
        "clocks_event_reason_hw_thermal_slowdown": "Active",
        "gpu_recovery_action": "Reset",
    }
    for tag, value in faults.items():
        text = re.sub(f"<{tag}>[^<]*", f"<{tag}>{value}", text, count=1)
    tree.tool("nvidia-smi", "-q -x", text)
    found = accelerator(tree)
    assert summary(found)[1:] == ("degraded", [False] + [True] * 7, ["memory_failed", "device_throttled", "link_degraded"])
    assert all(words in found["problems"][0]["message"] for words in ("remapped", "recovery action Reset", "57 uncorrectable"))


SICK = "0000:19:00.0"
LOGS = {
    "amd-init-failed": (("amd", "broken", [False], ["device_lost"]), "error", "Fatal error during GPU init"),
    "nvidia-rminit": (("nvidia", "degraded", [True, False], ["device_lost"]), "error", "RmInitAdapter failed! (0x24:0x72:1568)"),
    "xid-62": (("nvidia", "ready", [True, True], ["driver_errors"]), "warning", "): 62, "),
    "gaudi-port-flapping": (("gaudi", "ready", [True, True], ["link_degraded"]), "warning", "Port 9: link down"),
}


@pytest.mark.parametrize("name", LOGS)
def test_each_kernel_log_gets_its_answer(tree, captures, monkeypatch, name):
    path = next((captures.parent / "cases").glob(f"*/{name}.kmsg"))
    monkeypatch.setattr(hardware, "address", lambda index: f"0000:{0x18 + index:x}:00.0")
    expected, severity, logged = LOGS[name]
    if expected[0] == "amd":
        tree.pci(SICK, "1002", "740f", "0380")
    else:
        getattr(hardware, expected[0])(tree)
    if name == "nvidia-rminit":
        tree.tool("nvidia-smi", "-q -x", hardware.nvidia_xml([0]))
    if expected[0] == "gaudi":
        for command, answer in re.findall(r"\$ hl-smi (.*)\n([^$]*)", path.with_suffix(".hl-smi").read_text()):
            tree.tool("hl-smi", command, answer)
    hardware.kernel_log(tree, *path.read_text().splitlines())
    found = accelerator(tree)
    assert summary(found) == expected
    (problem,) = found["problems"]
    assert (problem["severity"], problem["pci_address"], problem["message"].startswith(SICK)) == (severity, SICK, True)
    assert any(logged in line for line in found["devices"][-1]["log"])
    assert severity == "warning" or logged in problem["message"]
    assert expected[0] != "gaudi" or "port 9 is down; its internal port 9 keeps" in problem["message"]


def test_ngcs_cuda_13_is_accepted_on_driver_570(tree, captures):
    env = oci.parse_config((captures.parent / "cases/images/ngc-cuda13.json").read_text(), "ngc").env
    ngc_node(tree, "h100", "570.86.15")
    planned = plan(facts(tree), {"docker.io/site/ngc:1": entry("ngc", env)}, images={"nvidia": "site/ngc:1"})
    assert (planned.ready, codes(planned.problems)) == (True, ["forward_compatibility"])
