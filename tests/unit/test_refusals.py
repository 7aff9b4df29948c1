"""Cards that their driver refused as it started. The lines follow the drivers' sources, and the answers are model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import hardware
from lab.hardware import address

from plugins.module_utils._health import refusals
from plugins.module_utils._node.evidence import unprobed_cards, with_evidence
from plugins.module_utils._system.kernel_log import Line
from plugins.module_utils._vendors.known import VENDORS
from unit.builders import accelerator, codes, facts, plan
from unit.test_detection import summary

SICK = address(1)
FUNCTIONS = {"nvidia": ("10de", "2330", "0302"), "amd": ("1002", "74a1", "1200"), "gaudi": ("1da3", "1020", "1200")}
LOADS = {
    "nvidia": "nvidia-nvlink: Nvlink Core is being initialized, major device number 510",
    "amd": "[drm] amdgpu kernel modesetting enabled.",
    "gaudi": "habanalabs: loading driver, version: 1.19.0",
}
NVIDIA_LOADED = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.105.08"
RM_INIT = [f"NVRM: GPU {SICK}: RmInitAdapter failed! (0x62:0x40:1860)", f"NVRM: GPU {SICK}: rm_init_adapter failed, device minor number 1"]
THE_GPU = rf"NVRM: The NVIDIA GPU {SICK} (PCI ID: 10de:2330)\x0aNVRM: installed in this system"
AMD, AMD_FATAL = f"amdgpu {SICK}: amdgpu:", f"amdgpu {SICK}: amdgpu: Fatal error during GPU init"
GAUDI_FATAL = f"habanalabs {SICK}: Fatal error during habanalabs device init"


def probe_failed(driver, card=SICK):
    return f"{driver} {card}: probe with driver {driver} failed with error -22"


# The vendor, the log, the problem, and words of its message and of its remedy.
UNBOUND = [
    *((vendor, [probe_failed(VENDORS[vendor].drivers[0])], "device_lost", "error -22", "Power-cycle") for vendor in FUNCTIONS),
    *(
        (vendor, [f"{VENDORS[vendor].drivers[0]}: probe of {SICK} failed with error -1"], "device_lost", "error -1", "Power-cycle")
        for vendor in FUNCTIONS
    ),
    # The driver says that it is loading only after it has tried the cards.
    ("nvidia", [rf"{THE_GPU} has\x0aNVRM: fallen off the bus and is not responding to commands.", probe_failed("nvidia"), NVIDIA_LOADED],
     "device_lost", "has NVRM: fallen off the bus", "Power-cycle"),
    ("nvidia", [rf"NVRM: This PCI I/O region assigned to your NVIDIA device is invalid:\x0aNVRM: BAR1 is 0M @ 0x0 (PCI:{SICK})",
                probe_failed("nvidia")], "device_lost", "BAR1 is 0M", "Above 4G"),
    ("nvidia", [rf"{THE_GPU} is not supported by the\x0aNVRM: NVIDIA 470.82 driver release."], "device_lost", "470.82", "supports"),
    ("nvidia", [f"NVRM: ignoring the legacy GPU {SICK}"], "device_lost", "legacy GPU", "supports"),
    ("amd", [f"{AMD} amdgpu_device_ip_init failed", AMD_FATAL], "device_lost", "ip_init failed", "Power-cycle"),
    ("amd", [f"amdgpu {SICK}: Direct firmware load for amdgpu/psp_13_0_6_sos.bin failed with error -2", AMD_FATAL],
     "device_lost", "psp_13_0_6_sos.bin", "firmware files"),
    ("amd", [f"{AMD} RAS records:260 exceed threshold:256, GPU will not be initialized. Replace this GPU", AMD_FATAL],
     "memory_failed", "260 exceed", "replaced"),
    ("amd", [f"{AMD} socket: 1, aid: 0, hbm: 1, fw_status: 0x5, hbm bist test failed", AMD_FATAL], "memory_failed", "bist", "replaced"),
    ("gaudi", [f"habanalabs {SICK}: Failed to initialize hl1. Device is NOT usable !"], "device_lost", "NOT usable", "Power-cycle"),
    ("gaudi", [f"habanalabs: Failed to initialize accel1. Device {SICK} is NOT usable!"], "device_lost", "NOT usable", "Power-cycle"),
    ("gaudi", [f"habanalabs {SICK}: Device boot error - DRAM initialization failed", GAUDI_FATAL], "device_lost", "DRAM", "Power-cycle"),
    ("gaudi", [f"habanalabs {SICK}: Firmware file habanalabs/gaudi2/gaudi2-boot-fit.itb is not found! (error -2)", GAUDI_FATAL],
     "device_lost", "boot-fit.itb", "firmware package"),
]  # fmt: skip


@pytest.mark.parametrize("others", [0, 1])
@pytest.mark.parametrize(("vendor", "lines", "code", "words", "remedy"), UNBOUND)
def test_a_card_that_was_left_unbound(tree, others, vendor, lines, code, words, remedy):
    if others:
        getattr(hardware, vendor)(tree, count=1)
    tree.pci(SICK, *FUNCTIONS[vendor])
    hardware.kernel_log(tree, LOADS[vendor], *lines, age=90 * 24 * 3600)
    found = accelerator(tree)
    assert summary(found) == (vendor, "degraded" if others else "broken", [True] * others + [False], [code])
    (problem,) = found["problems"]
    assert (problem["severity"], problem["pci_address"], problem["message"].startswith(SICK)) == ("error", SICK, True)
    assert (words in problem["message"], remedy in problem["remedy"]) == (True, True)
    device = with_evidence(unprobed_cards([], found), found, found["problems"])[-1]
    assert (device["status"], any(words in line for line in device["evidence"]["log"])) == ("fail", True)


def test_a_node_whose_only_card_was_refused_does_not_get_the_cpu_image(tree):
    tree.pci(SICK, *FUNCTIONS["amd"])
    hardware.kernel_log(tree, AMD_FATAL)
    for worked_before in (None, "amd"):
        planned = plan(facts(tree), worked_before=worked_before)
        assert (planned.image, codes(planned.problems)) == (None, ["device_lost"])
    assert accelerator(tree, ignore=[SICK])["problems"] == []


@pytest.mark.parametrize(
    ("reason", "remedy"),
    [
        ([], "Power-cycle"),
        ([f"NVRM: GPU {SICK}: GPU does not have the necessary power cables connected."], "power cables"),
        ([f"{THE_GPU} requires use of the NVIDIA open kernel modules."], "open kernel modules"),
    ],
)
def test_a_bound_card_that_nvidias_driver_cannot_start(tree, reason, remedy):
    hardware.nvidia(tree)
    tree.tool("nvidia-smi", "-q -x", hardware.nvidia_xml([0]))
    hardware.kernel_log(tree, NVIDIA_LOADED, *reason, *RM_INIT * 20)
    found = accelerator(tree)
    assert summary(found)[1:] == ("degraded", [True, False], ["device_lost"])
    assert ("rm_init_adapter failed" in found["problems"][0]["message"], remedy in found["problems"][0]["remedy"]) == (True, True)
    assert all(any(line.endswith(each[-30:]) for line in found["devices"][1]["log"]) for each in (*reason, *RM_INIT))
    assert "log" not in found["devices"][0]


def test_each_card_gets_its_own_words_where_none_starts(tree):
    hardware.nvidia(tree)
    tree.tool("nvidia-smi", "*", "No devices were found\n", rc=6)
    hardware.kernel_log(tree, *(f"NVRM: GPU {address(n)}: RmInitAdapter failed! (0x2{n}:0x56:884)" for n in (0, 1)))
    found = accelerator(tree)
    assert summary(found)[1:] == ("broken", [False, False], ["device_lost"] * 2)
    assert [["0x20:" in each["message"], "0x21:" in each["message"]] for each in found["problems"]] == [[True, False], [False, True]]


def test_a_bound_card_that_kfd_turned_down(tree):
    hardware.amd(tree, count=1)
    tree.pci(SICK, *FUNCTIONS["amd"], "amdgpu")
    hardware.kernel_log(tree, "kfd kfd: amdgpu: skipped device 1002:74a1, PCI rejects atomics 0<1")
    found = accelerator(tree)
    assert summary(found)[1:] == ("degraded", [True, False], ["device_lost"])
    assert ("PCIe atomics" in found["problems"][0]["remedy"], "log" in found["devices"][0]) == (True, False)


def test_a_display_card_that_was_refused_only_warns(tree):
    tree.pci(SICK, "1002", "7550", "0300")
    hardware.kernel_log(tree, AMD_FATAL)
    planned = plan(facts(tree))
    assert (planned.vendor, [(each["code"], each["severity"]) for each in planned.problems]) == ("cpu", [("no_driver", "warning")])
    assert "Fatal error during GPU init" in planned.problems[0]["message"]


def test_a_refused_card_does_not_win_over_another_vendors_that_works(tree):
    hardware.amd(tree, count=1)
    tree.pci(SICK, *FUNCTIONS["nvidia"])
    hardware.kernel_log(tree, probe_failed("nvidia"))
    assert summary(accelerator(tree))[:2] == ("amd", "ready")


@pytest.mark.parametrize("vendor", FUNCTIONS)
@pytest.mark.parametrize("why", ["vfio-pci", "loaded again", "another card", "another driver", "a program's name"])
def test_an_unbound_card_that_was_not_refused(tree, vendor, why):
    driver = VENDORS[vendor].drivers[0]
    logs = {
        "vfio-pci": [probe_failed(driver)],
        "loaded again": [probe_failed(driver), LOADS[vendor]],
        "another card": [probe_failed(driver, address(5))],
        "another driver": [probe_failed("nouveau"), probe_failed("snd_hda_intel", SICK.replace(".0", ".1"))],
        "a program's name": [f"{driver} [7]: segfault at 0 ip 1 sp 2 error 4 in {AMD_FATAL} {GAUDI_FATAL}[400+10]"],
    }
    tree.pci(SICK, *FUNCTIONS[vendor], why if why == "vfio-pci" else None)
    hardware.kernel_log(tree, *logs[why])
    assert summary(accelerator(tree))[1:] == ("no_driver", [False], ["no_driver"])


@pytest.mark.parametrize(
    ("vendor", "lines"),
    [
        ("nvidia", RM_INIT),  # It started at a later open.
        ("nvidia", [probe_failed("nvidia"), NVIDIA_LOADED]),
        ("amd", [AMD_FATAL, probe_failed("amdgpu"), f"[drm] Initialized amdgpu 3.61.0 for {SICK} on minor 1"]),
        ("amd", [f"amdgpu {SICK}: Direct firmware load for amdgpu/ip_discovery.bin failed with error -2"]),
        ("gaudi", [f"habanalabs: Failed to initialize accel1. Device {SICK} is NOT usable!",
                   f"habanalabs {SICK}: Successfully added device {SICK} to habanalabs driver"]),
    ],
)  # fmt: skip
def test_a_card_that_works_now(tree, vendor, lines):
    getattr(hardware, vendor)(tree)
    hardware.kernel_log(tree, *lines)
    assert summary(accelerator(tree))[1:] == ("ready", [True, True], [])


def test_a_card_that_was_taken_after_all_and_then_unbound(tree):
    tree.pci(SICK, *FUNCTIONS["amd"])
    hardware.kernel_log(tree, AMD_FATAL, f"[drm] Initialized amdgpu 3.61.0 for {SICK} on minor 1")
    assert codes(accelerator(tree)["problems"]) == ["no_driver"]


@given(st.text(max_size=1000))
def test_the_kernels_words_stay_short_and_printable(text):
    refusal = refusals.find(VENDORS["amd"].signs.start, "amdgpu", [SICK], [Line(1, 1, AMD_FATAL + text)])
    assert (len(refusal.words) < 2 * refusals.LONGEST_QUOTE, "\x1b" in refusal.words, "\n" in refusal.words) == (True, False, False)
