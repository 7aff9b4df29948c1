"""The kinds of output that test_captures.py reads from real hardware, in small examples that every checkout has."""

import json

import pytest
from lab import hardware
from lab.hardware import address, uuid

from plugins.module_utils._registry import oci
from plugins.module_utils._vendors import nvidia_smi
from unit.builders import accelerator, codes, digest
from unit.test_detection import summary


def test_xml_with_a_document_type_and_a_cuda_version(tree):
    hardware.nvidia(tree)
    start = '<!DOCTYPE nvidia_smi_log SYSTEM "absent.dtd">\n<nvidia_smi_log>\n\t<cuda_version>12.7</cuda_version>\n\t'
    tree.tool("nvidia-smi", "-q -x", hardware.nvidia_xml([0, 1]).replace("<nvidia_smi_log>", start))
    found = accelerator(tree)
    assert (summary(found), [card["cuda_version"] for card in found["devices"]]) == (("nvidia", "ready", [True, True], []), ["12.7"] * 2)


def test_without_xml_the_csv_and_the_list_describe_the_cards(tree):
    for index in (0, 1):
        tree.pci(address(index), "10de", "ffff", "0302", "nvidia")
    rows = [
        "name, pci.bus_id, uuid, driver_version, compute_cap, mig.mode.current, memory.total [MiB]",
        f"Large card, 0000{address(0).upper()}, {uuid(0)}, 565.01.02, 9.0, Enabled, 90000 MiB",
        f"Small card, 0000{address(1).upper()}, {uuid(1)}, 565.01.02, 7.5, [N/A], 4000 MiB",
    ]
    listing = [f"GPU 0: Large card (UUID: {uuid(0)})", "  MIG 3g.45gb  Device  0: (UUID: MIG-a)", f"GPU 1: Small card (UUID: {uuid(1)})"]
    tree.tool("nvidia-smi", "--query-gpu=*", "\n".join(rows))
    tree.tool("nvidia-smi", "-L", "\n".join(listing))
    found = accelerator(tree)
    seen = [(card["model"], card["memory_mib"], card["arch"], len(card["partitions"])) for card in found["devices"]]
    assert (found["driver_version"], seen) == ("565.01.02", [("Large card", 90000, "9.0", 1), ("Small card", 4000, "7.5", 0)])
    assert nvidia_smi.parse_list("\n".join(listing))[uuid(1)] == []


@pytest.mark.parametrize("modules", ["x86_64 Kernel Module", "Open Kernel Module for aarch64"])
@pytest.mark.parametrize("output", ["+------+\n| Driver Version: 999.1 |\n+------+\n", "Driver Version  : 999.1\nAttached GPUs  : 1\n"])
def test_output_for_people_is_not_read_and_the_kernel_gives_the_drivers_version(tree, modules, output):
    hardware.nvidia(tree, count=1)
    tree.write("/proc/driver/nvidia/version", f"NVRM version: NVIDIA UNIX {modules}  565.01  Some build\nGCC version:  gcc 113.2.0\n")
    tree.tool("nvidia-smi", "*", output)
    found = accelerator(tree)
    assert (found["vendor"], found["driver_version"], codes(found["problems"])) == ("nvidia", "565.01", ["tool_unusable"])


def test_amd_cards_have_their_own_uuids_and_a_target_in_hexadecimal(tree):
    hardware.amd(tree, count=3, device_id="740f", target=90010)
    cards = accelerator(tree)["devices"]
    assert [(card["arch"], card["partitions"]) for card in cards] == [("gfx90a", [])] * 3
    assert len({card["uuid"] for card in cards}) == 3


def test_hl_smi_describes_cards_in_any_order(tree):
    rows = ["index, name, bus_id, driver_version, uuid, module_id, memory.total [MiB]"]
    for index in (0, 1):
        tree.pci(address(index), "1da3", "1060", "1200", "habanalabs")
        rows.append(f"{1 - index}, HL-3, {address(index)}, 1.22.0-abcdef0, card-{index}, {6 + index}, 120000 MiB")
    tree.tool("hl-smi", "*", "\n".join(rows))
    found = accelerator(tree)
    assert (found["state"], found["driver_version"]) == ("ready", "1.22.0-abcdef0")
    seen = [(card["model"], card["arch"], card["memory_mib"], card["index"], card["module_id"]) for card in found["devices"]]
    assert seen == [("HL-3", "gaudi3", 120000, 1, 6), ("HL-3", "gaudi3", 120000, 0, 7)]


@pytest.mark.parametrize("output", [f"+------+\n| 0  HL-225 | {address(0)} |\n", "index, name, bus_id\n", f"0, HL-225, {address(0)}\n"])
def test_a_table_or_half_a_csv_from_hl_smi_is_not_read(tree, output):
    hardware.gaudi(tree, count=1)
    tree.tool("hl-smi", "*", output)
    found = accelerator(tree)
    assert (found["vendor"], codes(found["problems"])) == ("gaudi", ["tool_unusable"])


def test_an_index_keeps_variants_and_entries_without_a_platform_but_no_attestation():
    platforms = {
        "plain": {"os": "linux", "architecture": "amd64"},
        "attestation": {"os": "unknown", "architecture": "unknown"},
        "variant": {"os": "linux", "architecture": "arm64", "variant": "v8"},
        "windows": {"os": "windows", "architecture": "amd64"},
    }
    entries = [{"digest": digest(name), "size": 1, "platform": platform} for name, platform in platforms.items()]
    index = oci.parse_manifest(json.dumps({"manifests": [*entries, {"digest": digest("silent"), "size": 1}]}), "it")
    expected = [(digest("plain"), "linux/amd64"), (digest("variant"), "linux/arm64"), (digest("silent"), None)]
    assert [(child.digest, child.platform) for child in index.children] == expected


@pytest.mark.parametrize("kind", ["application/vnd.docker.container.image.v1+json", "application/vnd.oci.image.config.v1+json"])
def test_a_manifest_and_its_config(kind):
    config = json.dumps({"os": "linux", "architecture": "arm64", "config": {"Env": ["PATH=/bin"]}})
    blob, layers = {"digest": oci.digest_of(config), "size": len(config)}, [{"digest": digest(name), "size": 5} for name in "ab"]
    assert oci.parse_manifest(json.dumps({"config": {**blob, "mediaType": kind}, "layers": layers}), "it") == oci.Manifest(blob, layers)
    assert oci.parse_config(config, "it") == oci.Config("linux/arm64", None, {})
