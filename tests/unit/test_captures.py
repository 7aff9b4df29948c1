"""Output of real hardware against the answers in SOURCES.tsv, which are model-labelled."""

import csv
import re
import shutil
import tarfile

import pytest

from plugins.module_utils._registry import oci
from plugins.module_utils._system.host import pci_address
from plugins.module_utils._vendors import nvidia_smi
from unit.builders import codes
from unit.test_detection import accelerator


@pytest.fixture(scope="module")
def answers(captures):
    with open(captures / "SOURCES.tsv", encoding="utf-8") as stream:
        rows = {row["file"]: row["right_answer"] for row in csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE)}

    def under(pattern):
        found = [(captures / name, answer) for name, answer in rows.items() if re.fullmatch(pattern, name)]
        assert found
        return found

    return under


def only_nvidia(tree, addresses):
    shutil.rmtree(tree.root / "sys/bus/pci/devices")
    tree.answers.clear()
    for address in addresses:
        tree.pci(pci_address(address), "10de", "ffff", "0302", "nvidia")


def test_nvidia_xml(tree, answers):
    for path, answer in answers(r"nvidia/smi-xml/.*"):
        text = path.read_text()
        only_nvidia(tree, re.findall(r'<gpu id="(.*)"', text))
        tree.tool("nvidia-smi", "-q -x", text)
        found = accelerator(tree)
        driver, cuda = re.search(r"driver (\S+); cuda (\S+);", answer).groups()
        count, model, memory, instances = re.search(r"(\d+)x (.*) \[arch .*, mem (\d+) MiB, MIG .*, (\d+) MIG devices", answer).groups()
        assert (found["state"], found["driver_version"] or "absent", found["problems"]) == ("ready", driver, []), path
        seen = [(card["model"], card["memory_mib"], len(card["partitions"]), card["cuda_version"] or "absent") for card in found["devices"]]
        assert seen == [(model, int(memory), int(instances), cuda)] * int(count), path


def test_nvidia_csv_and_list(tree, answers):
    for path, answer in answers(r"nvidia/smi-text/.*/query-gpu.csv"):
        text = path.read_text()
        only_nvidia(tree, [next(csv.DictReader(text.splitlines(), skipinitialspace=True))["pci.bus_id"]])
        tree.tool("nvidia-smi", "--query-gpu=*", text)
        tree.tool("nvidia-smi", "-L", (path.parent / "list-L.txt").read_text())
        found = accelerator(tree)
        (card,) = found["devices"]
        expected = re.search(r"1x (.*) \[driver (\S+), mem (\d+) MiB, compute_cap (\S+),.*in -L: (\d+)", answer).groups()
        assert (card["model"], found["driver_version"], str(card["memory_mib"]), card["arch"], str(len(card["partitions"]))) == expected


def test_nvidia_list_of_mixed_cards(captures):
    assert list(nvidia_smi.parse_list((captures / "nvidia/smi-L/mixed-T1000-V100.txt").read_text()).values()) == [[], []]


def test_proc_version_and_formats_that_we_do_not_read(tree, answers):
    for version, answer in answers(r"nvidia/proc-version/.*"):
        for path, _answer in answers(r"nvidia/smi-(q|table)/.*"):
            only_nvidia(tree, ["0000:01:00.0"])
            tree.write("/proc/driver/nvidia/version", version.read_text())
            tree.write("bin/nvidia-smi", f"#!/bin/sh\nexec /bin/cat '{path}'\n", 0o755)
            found = accelerator(tree)
            assert (found["vendor"], codes(found["problems"])) == ("nvidia", ["tool_unusable"])
            assert found["driver_version"] == re.match(r"driver ([\d.]+)", answer)[1]


def test_sysfs_trees(tree, answers):
    for path, answer in answers(r"pci/sysfs/.*"):
        shutil.rmtree(tree.root)
        with tarfile.open(path) as archive:
            archive.extractall(tree.root)
        found = accelerator(tree)
        assert found["vendor"] == answer.partition(";")[0]
        assert [card["pci_address"] for card in found["devices"]] == re.findall(r" at (0000:\S+);", answer)


def test_pci_listings(tree, answers):
    for path, answer in answers(r"pci/lspci/nn_.*"):
        shutil.rmtree(tree.root / "sys/bus/pci/devices")
        for address, kind, vendor, device in re.findall(r"^(\S+) .*?\[(\w{4})\]: .*\[(\w{4}):(\w{4})\]", path.read_text(), re.MULTILINE):
            tree.pci(pci_address(address) or f"0000:{address}", vendor, device, kind)
        found = accelerator(tree)
        assert (found["vendor"], str(len(found["devices"]))) == re.match(r"(\w+); (\d+)x", answer).groups()


@pytest.mark.parametrize(
    ("name", "device_id", "arch", "partitions"), [("mi210-x8", "740f", "gfx90a", 0), ("mi300-cpx", "74a1", "gfx942", 63)]
)
def test_kfd_topologies(tree, captures, name, device_id, arch, partitions):
    shutil.copytree(captures / "amd/kfd" / name, tree.root / "sys/devices/virtual/kfd/kfd")
    for path in (captures / "amd/kfd" / name).glob("topology/nodes/*/properties"):
        values = dict(line.split() for line in path.read_text().splitlines())
        if int(values["simd_count"]):
            tree.pci(f"{int(values['domain']):04x}:{int(values['location_id']) >> 8:02x}:00.0", "1002", device_id, "1200", "amdgpu")
    found = accelerator(tree)
    assert (found["state"], [card["arch"] for card in found["devices"]]) == ("ready", [arch] * 8)
    assert sum(len(card["partitions"]) for card in found["devices"]) == partitions
    assert len({card["uuid"] for card in found["devices"]}) == 8


def test_hl_smi(tree, captures, answers):
    text = (captures / "gaudi/hl-smi/csv_8xHL-325L_1.24.1.csv").read_text()
    for address in re.findall(r"0000:\w\w:00\.0", text):
        tree.pci(address, "1da3", "1060", "1200", "habanalabs")
    tree.tool("hl-smi", "*", text)
    found = accelerator(tree)
    assert (found["state"], found["driver_version"]) == ("ready", "1.24.1-b336d5e")
    assert [(card["model"], card["memory_mib"], card["arch"]) for card in found["devices"]] == [("HL-325L", 131072, "gaudi3")] * 8
    assert (found["devices"][0]["index"], found["devices"][0]["module_id"]) == (4, 0)
    for path, _answer in answers(r"gaudi/hl-smi/(table|header|csv-noheader).*"):
        tree.tool("hl-smi", "*", path.read_text())
        found = accelerator(tree)
        assert (found["vendor"], codes(found["problems"])[0]) == ("gaudi", "tool_unusable")


def test_oci(captures):
    def read(name):
        return oci.parse_manifest((captures / "oci" / name).read_text(), name)

    def platforms(name):
        return [child.platform and child.platform.removeprefix("linux/") for child in read(name).children]

    assert platforms("docker-manifest-list.json") == ["amd64", "arm", "arm", "arm64", "386", "ppc64le", "s390x"]
    assert platforms("index_with-attestation.json") == ["amd64"]
    assert platforms("index_no-platforms.json") == [None] * 3
    config = (captures / "oci/docker-schema2-config.json").read_text()
    manifest = read("docker-schema2-manifest.json")
    assert (len(manifest.layers), manifest.config["digest"]) == (5, oci.digest_of(config))
    parsed = oci.parse_config(config, "httpd")
    assert (parsed.platform, parsed.env) == ("linux/amd64", {})
