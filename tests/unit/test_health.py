"""Every signal of a card's health, on simulated machines. In each, the second card is the odd one."""

import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import hardware
from lab.hardware import address, uuid

from plugins.module_utils._health import rules
from plugins.module_utils._problems import CODES
from plugins.module_utils._system import kernel_log
from plugins.module_utils._system.host import Host
from plugins.module_utils._vendors import nvidia_signals, nvidia_smi
from plugins.module_utils._vendors.known import VENDORS
from unit.builders import accelerator, codes, facts, plan
from unit.test_detection import INSTANCE, MIG, summary
from unit.test_parsers import damaged

SERIAL = "<serial>1650000000001</serial>"
WIDTH, POWER = "pci/pci_gpu_link_info/link_widths/current_link_width", "gpu_power_readings/current_power_limit"
SLOWDOWN = "clocks_event_reasons/clocks_event_reason_"
# A path in nvidia-smi's XML, its healthy text, its sick text, and the problem.
NVIDIA_SIGNS = [
    ("remapped_rows", "N/A", "GPU is lost", "device_lost"),
    ("temperature/gpu_temp", "35 C", "GPU is lost", "device_lost"),
    ("fan_speed", "N/A", "GPU requires reset", "reset_needed"),
    ("remapped_rows/remapped_row_failure", "No", "Yes", "memory_failed"),
    ("ecc_errors/aggregate/sram_threshold_exceeded", "No", "Yes", "memory_failed"),
    ("ecc_errors/unrepairable_memory", "N/A", "Yes", "memory_failed"),
    ("remapped_rows/remapped_row_pending", "No", "Yes", "reset_needed"),
    ("retired_pages/pending_retirement", "No", "Yes", "reset_needed"),
    ("ecc_errors/channel_repair_pending", "No", "Yes", "reset_needed"),
    ("ecc_errors/tpc_repair_pending", "No", "Yes", "reset_needed"),
    ("gpu_recovery_action", "None", "Reset", "reset_needed"),
    ("gpu_recovery_action", "Insufficient Permissions", "Reboot", "reset_needed"),
    ("gpu_reset_status/reset_required", "Requested functionality has been deprecated", "Yes", "reset_needed"),
    ("gpu_reset_status/drain_and_reset_recommended", "No", "Yes", "reset_needed"),
    ("ecc_errors/volatile/dram_uncorrectable", "0", "57", "ecc_errors"),
    ("ecc_errors/volatile/double_bit/total", "N/A", "1", "ecc_errors"),
    ("ecc_errors/volatile/sram_uncorrectable", "0", "2", "ecc_errors"),
    ("ecc_errors/volatile/sram_uncorrectable_secded", "0", "2", "ecc_errors"),
    ("ecc_errors/volatile/sram_uncorrectable_parity", "0", "2", "ecc_errors"),
    ("remapped_rows/remapped_row_unc", "9", "512", "ecc_errors"),
    ("retired_pages/double_bit_retirement/retired_count", "2", "16", "ecc_errors"),
    (f"{SLOWDOWN}hw_slowdown", "Not Active", "Active", "device_throttled"),
    (f"{SLOWDOWN}hw_thermal_slowdown", "Not Active", "Active", "device_throttled"),
    (f"{SLOWDOWN}hw_power_brake_slowdown", "Not Active", "Active", "device_throttled"),
    (f"{SLOWDOWN}sw_thermal_slowdown", "Not Active", "Active", "device_throttled"),
    ("clocks_throttle_reasons/clocks_throttle_reason_hw_slowdown", "Not Active", "Active", "device_throttled"),
    ("temperature/gpu_temp", "83 C", "96 C", "device_hot"),
    ("temperature/gpu_temp_tlimit", "4 C", "-2 C", "device_hot"),
    ("temperature/memory_temp", "90 C", "95 C", "device_hot"),
    (POWER, "700.00 W", "350.00 W", "power_capped"),
    (WIDTH, "16x", "8x", "link_degraded"),
    ("pci/replay_counter", "174", "52000", "link_degraded"),
    ("fabric/health/summary", "Healthy", "Unhealthy", "link_degraded"),
    ("fabric/health/bandwidth", "Full", "Degraded", "link_degraded"),
    ("fabric/health/route_unhealthy", "False", "True", "link_degraded"),
]
ERRORS = ("device_lost", "reset_needed", "memory_failed")
CARD = address(1).removesuffix(".0")
HBM = "HBM1_MC0_SEI_SEVERE: System {} Error Interrupt - HBM(1) MC(0) MC_CH(2) MC_PC(1). Error cause: {}"
LOG_SIGNS = [
    ("nvidia", f"NVRM: Xid (PCI:{CARD}): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.", "device_lost"),
    ("nvidia", f"NVRM: GPU {address(1)}: GPU has fallen off the bus.", "device_lost"),
    ("nvidia", f"NVRM: Xid (PCI:{CARD}): 64, Row Remapper Error", "memory_failed"),
    *(("nvidia", f"NVRM: Xid (PCI:{CARD}): {xid}, pid=7, name=python", "ecc_errors") for xid in (48, 63, 92, 95, 140)),
    ("nvidia", f"NVRM: Xid (PCI:{CARD} GPU-I:05): 94, pid=7, Contained", "ecc_errors"),
    ("nvidia", f"NVRM: Xid (PCI:{CARD}): 74, NVLink: fatal error detected on link 2", "link_degraded"),
    ("nvidia", f"NVRM: Xid (PCI:{CARD}): 149, NETIR Fatal XC0 i0 Link 08", "link_degraded"),
    *(("nvidia", f"NVRM: Xid (PCI:{CARD}): {xid}, GSP", "driver_errors") for xid in (119, 120, 143)),
    ("amd", f"amdgpu {address(1)}: amdgpu: device lost from bus!", "device_lost"),
    ("amd", f"amdgpu {address(1)}: GPU reset(2) failed", "device_lost"),
    ("amd", f"amdgpu {address(1)}: amdgpu: Saved bad pages 129 reaches threshold value 128", "memory_failed"),
    ("amd", f"amdgpu {address(1)}: amdgpu: socket: 1, die: 0, 4 new uncorrectable hardware errors detected in umc block", "ecc_errors"),
    ("amd", f"amdgpu {address(1)}: amdgpu: GPU reset begin!", "driver_errors"),
    ("amd", f"amdgpu {address(1)}: amdgpu: WARN: GPU is throttled, expect performance decrease. PPT and HBM.", "device_throttled"),
    ("amd", f"amdgpu {address(1)}: amdgpu: This GPU is in BAD status.", "memory_failed"),
    ("amd", f"amdgpu {address(1)}: amdgpu: RAS records:118 exceeds 90% of threshold:128", "ecc_errors"),
    ("amd", f"amdgpu {address(1)}: amdgpu: {{3}}GPU reset for gfx RAS poison consumption is issued!", "ecc_errors"),
    ("amd", f"amdgpu {address(1)}: amdgpu: Uncorrectable error detected in UMC inst: 2, chan_idx: 5", "ecc_errors"),
    ("amd", f"amdgpu {address(1)}: amdgpu: socket: 1, aid: 2, fw_status: 0x3, xgmi link training failed", "link_degraded"),
    ("amd", f"amdgpu {address(1)}: amdgpu: XGMI: Failed to add node 1, hive 0x5a ret: -22", "link_degraded"),
    ("amd", f"amdgpu {address(1)}: amdgpu: MES might be in unrecoverable state, issue a GPU reset", "driver_errors"),
    ("amd", f"amdgpu {address(1)}: amdgpu: SMU: I'm not done with your previous command: SMN_C2PMSG_66:0x0000000E", "driver_errors"),
    ("amd", f"amdgpu {address(1)}: amdgpu: SMU: response:0xFFFFFFFF for index:18 param:0x00000005 message:GetMetrics?", "driver_errors"),
    ("amd", f"amdgpu {address(1)}: amdgpu: ERROR: GPU over temperature range(SW CTF) detected!", "device_hot"),
    ("amd", f"amdgpu {address(1)}: amdgpu: ERROR: GPU HW Critical Temperature Fault(aka CTF) detected!", "device_hot"),
    ("gaudi", f"habanalabs {address(1)}: {HBM.format('Critical', 'SEI read data error')}", "ecc_errors"),
    ("gaudi", f"habanalabs {address(1)}: {HBM.format('Critical', 'SEI CATTRIP asserted')}", "device_hot"),
    ("gaudi", f"habanalabs {address(1)}: Beat2 ECC DERR: DM: 0x1, Syndrome: 0x4", "ecc_errors"),
    ("gaudi", "habanalabs hl1: HBM2 pc7 interrupts info: WR_PAR=0, RD_PAR=0, CA_PAR=0, SERR=0, DERR=1", "ecc_errors"),
    ("gaudi", f"habanalabs {address(1)}: HBM_CATTRIP_3: temperature error cause: 0x1", "device_hot"),
    ("gaudi", "habanalabs hl1: Received high temp H/W interrupt 0 (cause 1)", "device_hot"),
    ("gaudi", f"habanalabs {address(1)}: PCIE_FATAL_ERR: 612", "link_degraded"),
    ("gaudi", f"habanalabs {address(1)}: Device heartbeat failed! PCI link is broken", "link_degraded"),
    ("gaudi", f"habanalabs {address(1)}: Device heartbeat failed! PCI link is healthy", "driver_errors"),
    ("gaudi", f"habanalabs {address(1)}: CPLD shutdown event, reset reason: 0x2", "driver_errors"),
    ("gaudi", f"habanalabs {address(1)}: PWR_BRK_ENTRY event received", "device_throttled"),
    ("gaudi", "accel accel1: Failed to reset! Device is NOT usable", "device_lost"),
    ("gaudi", f"habanalabs {address(1)}: ECC error detected. address: 0x10. Syndrom: 0x3. block id 1. critical 1.", "ecc_errors"),
    ("gaudi", f"habanalabs {address(1)}: Clock throttling due to overheating", "device_throttled"),
]
AMD_SIGNS = [
    ({"ras/umc_err_count": "ue: 4\nce: 0\n"}, "ecc_errors"),
    ({"ras/aca_umc": "ue: 1\nce: 0\nde: 0\n"}, "ecc_errors"),
    ({"ras/gfx_err_count": "ue: 2\nce: 0\n"}, "ecc_errors"),
    ({"ras/xgmi_wafl_err_count": "ue: 1\nce: 9\n"}, "link_degraded"),
    ({"ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : R\n0x00000002 : 0x00001000 : F\n"}, "memory_failed"),
    ({"ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : P\n"}, "ecc_errors"),
    ({"hwmon/hwmon3/temp2_input": "101000\n"}, "device_hot"),
    ({"hwmon/hwmon3/temp3_input": "99000\n"}, "device_hot"),
    ({"hwmon/hwmon3/power1_cap": "400000000\n"}, "power_capped"),
    ({"current_link_width": "4\n"}, "link_degraded"),
    ({"pcie_replay_count": "9000\n"}, "link_degraded"),
]
HEALTHY_AMD = {
    "ras/umc_err_count": "ue: 0\nce: 812\nde: 0\n", "ras/sdma_err_count": "Query currently inaccessible\n",
    "ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : R\n", "pcie_replay_count": "3\n", "serial_number": "6922\n",
    "hwmon/hwmon3/temp2_label": "junction\n", "hwmon/hwmon3/temp2_input": "90000\n", "hwmon/hwmon3/temp2_crit": "100000\n",
    "hwmon/hwmon3/temp3_label": "mem\n", "hwmon/hwmon3/temp3_input": "80000\n", "hwmon/hwmon3/temp3_crit": "95000\n",
    "hwmon/hwmon3/power1_cap": "750000000\n", "hwmon/hwmon3/power1_cap_default": "750000000\n",
    "current_link_width": "16\n", "max_link_width": "16\n",
}  # fmt: skip


def xml(path, text):
    for tag in reversed(path.split("/")):
        text = f"<{tag}>{text}</{tag}>"
    return text


def write_sysfs(tree, index, files):
    for name, text in files.items():
        tree.write(f"/sys/bus/pci/devices/{address(index)}/{name}", text)


def assert_only_the_second_card_has(tree, code):
    found = accelerator(tree)
    assert summary(found)[1:] == (("degraded", [True, False], [code]) if code in ERRORS else ("ready", [True, True], [code]))
    (problem,) = found["problems"]
    assert (problem["message"].startswith(f"{address(1)} ("), found["devices"][1]["uuid"] in problem["message"]) == (True, True)
    assert problem["category"] == "hardware"
    return problem


def assert_clean(tree):
    found = accelerator(tree)
    assert (found["state"], found["problems"]) == ("ready", [])


@pytest.mark.parametrize(("path", "healthy", "sick", "code"), NVIDIA_SIGNS)
def test_nvidia_signals(tree, path, healthy, sick, code):
    hardware.nvidia(tree, extra={0: xml(path, healthy), 1: SERIAL + xml(path, sick)})
    assert "serial 1650000000001" in assert_only_the_second_card_has(tree, code)["message"]


@pytest.mark.parametrize(("files", "code"), AMD_SIGNS)
def test_amd_signals(tree, files, code):
    hardware.amd(tree)
    write_sysfs(tree, 0, HEALTHY_AMD)
    write_sysfs(tree, 1, {**HEALTHY_AMD, **files})
    assert "serial 6922" in assert_only_the_second_card_has(tree, code)["message"]


@pytest.mark.parametrize("counts", ["3, 0", "0, 1"])
def test_gaudi_signals(tree, counts):
    hardware.gaudi(tree)
    header = "bus_id, serial, ecc.errors.uncorrected.aggregate.total, ecc.errors.uncorrected.volatile.total, temperature.aip [C]"
    tree.tool("hl-smi", "-Q*ecc*", f"{header}\n{address(0)}, AM10, 0, 0, 31 C\n{address(1)}, AM11, {counts}, 33 C\n")
    assert "serial AM11" in assert_only_the_second_card_has(tree, "ecc_errors")["message"]
    tree.tool("hl-smi", "-Q*ecc*", "unknown field", rc=1)
    assert_clean(tree)


@pytest.mark.parametrize(("vendor", "line", "code"), LOG_SIGNS)
def test_the_kernels_log(tree, vendor, line, code):
    getattr(hardware, vendor)(tree)
    hardware.kernel_log(tree, "usb 1-1: new device", line)
    assert_only_the_second_card_has(tree, code)
    assert accelerator(tree)["devices"][1]["log"] == [f"[1000.000001] {line}"]
    hardware.kernel_log(tree, line, age=25 * 3600)  # A warning fades, and an error stays until the driver is loaded again.
    assert codes(accelerator(tree)["problems"]) == ([code] if code in ERRORS else [])


def test_every_rule_has_a_source_and_a_case_above():
    signals = {name for name, paths in nvidia_signals.PATHS.items() for path, *_ in NVIDIA_SIGNS if path in paths}
    assert {rule.signal for rule in VENDORS["nvidia"].signs.in_signals + rules.ANY_CARD} - signals == {"driver_says", "nvlinks"}
    for signs in (vendor.signs for vendor in VENDORS.values()):
        assert all(rule.source for rule in (*rules.ANY_CARD, *signs.in_signals, *signs.in_log, *signs.of_switches, *signs.start.causes))


@pytest.mark.parametrize(
    ("vendor", "lines"),
    [
        ("nvidia", [f"NVRM: Xid (PCI:{CARD}): {xid}, pid=9, name=python" for xid in (13, 31, 43, 45, 480)]),
        ("nvidia", [f"NVRM: Xid (PCI:{CARD}): 31, pid=9, name=x): 79, Ch 1"]),  # A user names their own program.
        ("nvidia", [f"NVRM: Xid (PCI:{CARD}): 79, gone", "NVRM: loading NVIDIA UNIX x86_64 Kernel Module"]),
        ("nvidia", [f"NVRM: Xid [7]: segfault at 0 ip 1 sp 2 error 4 in NVRM: Xid (PCI:{CARD}): 79,[400+10]"]),
        ("nvidia", [f"traps: a[7] trap int3 ip:1 sp:2 error:0 in NVRM: Xid (PCI:{CARD}): 79,[400+10]"]),
        ("nvidia", ["nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32"]),
        ("amd", [f"amdgpu {address(1)}: GPU reset(1) failed", f"amdgpu {address(1)}: GPU reset(2) succeeded!"]),
        ("amd", [f"amdgpu {address(1)}: socket: 1, die: 0, 0 uncorrectable hardware errors detected in total in umc block"]),
        ("amd", [f"amdgpu {address(1)}: amdgpu: WARN: GPU is throttled, expect performance decrease. PPT."]),
        ("amd", [f"amdgpu {address(1)}: GPU reset(1) failed", "amdgpu: Virtual CRAT table created for CPU"]),
        ("amd", [f"amdgpu {address(1)}: device lost from bus!", f"[drm] Initialized amdgpu 3.61.0 for {address(1)} on minor 1"]),
        ("amd", [f"amdgpu {address(1)}: amdgpu: ring comp_1.0.0 timeout, but soft recovered"]),
        ("amd", [f"amdgpu {address(1)}: amdgpu: Process information: process GPU reset begin pid 7 thread a pid 7"]),
        ("amd", [f"amdgpu {address(1)}: amdgpu: SMU: response:0x000000FE for index:9 param:0x00000000 message:GetMetrics?"]),
        ("gaudi", [f"habanalabs {address(1)}: {HBM.format('Non-critical', 'SEI read data error')}"]),
        ("gaudi", [f"habanalabs {address(1)}: READ ERROR count: ECC SERR: 1, ECC DERR: 0, RD_PARITY: 0"]),
        ("gaudi", ["habanalabs hl1: HBM2 pc7 interrupts info: WR_PAR=0, RD_PAR=0, CA_PAR=0, SERR=1, DERR=0"]),
        ("gaudi", [f"habanalabs {address(1)}: Going to reset device", f"habanalabs {address(1)}: Clock throttling due to power"]),
        ("gaudi", ["accel accel11: Failed to reset! Device is NOT usable", "accel accel1: Failed to do compute reset"]),
    ],
)
def test_lines_that_are_no_sign(tree, vendor, lines):
    getattr(hardware, vendor)(tree)
    hardware.kernel_log(tree, *lines)
    assert_clean(tree)


def test_a_fatal_error_of_a_switch_names_the_switch(tree):
    hardware.nvidia(tree)
    hardware.kernel_log(tree, "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up")
    (found,) = accelerator(tree)["problems"]
    assert (found["code"], found["message"].startswith("The NVSwitch 0000:05:00.0: ")) == ("link_degraded", True)


@pytest.mark.parametrize(
    "extra",
    [
        xml("addressing_mode", "Unknown Error"),
        xml(WIDTH, "1x"),  # as a GB10 has it
        xml("pci/pci_gpu_link_info/pcie_gen/current_link_gen", "1"),
        xml(f"{SLOWDOWN}sw_power_cap", "Active"),
        xml("ecc_errors/aggregate/dram_uncorrectable", "3"),  # long ago, and remapped since
        xml("gpu_power_readings", xml("current_power_limit", "400.00 W") + xml("default_power_limit", "700.00 W")),
        xml("processes/process_info/process_name", "GPU is lost"),
    ],
)
def test_healthy_cards_that_look_odd(tree, extra):
    hardware.nvidia(tree, extra={0: extra, 1: extra})
    assert_clean(tree)


def test_a_card_with_several_causes_has_each_named_and_the_gravest_first(tree):
    signs = {
        WIDTH: "2x",
        f"{SLOWDOWN}hw_slowdown": "Active",
        "ecc_errors/volatile/dram_uncorrectable": "3",
        "gpu_recovery_action": "Reboot",
        "remapped_rows/remapped_row_failure": "Yes",
    }
    hardware.nvidia(tree, extra={0: xml(WIDTH, "16x"), 1: "".join(xml(path, text) for path, text in signs.items())})
    expected = ["memory_failed", "device_throttled", "link_degraded"]
    assert summary(accelerator(tree))[1:] == ("degraded", [True, False], expected)


@pytest.mark.parametrize(
    ("signs", "lines", "code", "words"),
    [
        (["hw_slowdown", "hw_thermal_slowdown"], [], "device_throttled", ["hardware thermal slowdown"]),
        (["hw_slowdown", "hw_power_brake_slowdown"], [], "device_throttled", ["the power brake is on"]),
        (["gpu_temp", "sw_thermal_slowdown"], [], "device_throttled", ["software thermal slowdown", "96 C"]),
        (["remapped_row_pending", "dram_uncorrectable"], ["48, DBE", "63, Row"], "reset_needed", ["waits", "57", "Xid 48", "Xid 63"]),
        (["remapped_row_failure", "gpu_recovery_action"], ["64, Row"], "memory_failed", ["not be remapped", "Xid 64", "action"]),
        (["gpu_recovery_action"], ["62, halt"], "reset_needed", ["recovery action", "Xid 62"]),
        ([], ["95, Uncontained", "154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)"], "ecc_errors",
         ["Xid 95", "GPU Reset Required"]),
        ([], ["119, Timeout", "79, GPU has fallen off the bus."], "device_lost", ["Xid 79", "Xid 119"]),
    ],
)  # fmt: skip
def test_one_cause_has_one_problem_that_tells_of_all_its_signs(tree, signs, lines, code, words):
    sick = [next(xml(path, text) for path, _healthy, text, _code in NVIDIA_SIGNS[3:] if path.endswith(sign)) for sign in signs]
    hardware.nvidia(tree, extra={1: "".join(sick)})
    hardware.kernel_log(tree, *(f"NVRM: Xid (PCI:{CARD}): {line}" for line in lines))
    found = assert_only_the_second_card_has(tree, code)
    told = found["message"].split("; ")
    assert [word in part for word, part in zip(words, told)] == [True] * len(words) == [True] * len(told)
    assert found["remedy"] == CODES[code][2]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["4 uncorrectable hardware errors detected in umc block", "GPU reset begin!"], ["ecc_errors"]),
        (["GPU reset begin!", "GPU reset(1) failed"], ["device_lost"]),
        (["GPU reset begin!", "WARN: GPU thermal throttling temperature reached"], ["driver_errors", "device_throttled"]),
    ],
)
def test_a_reset_is_part_of_the_fault_that_caused_it(tree, lines, expected):
    hardware.amd(tree)
    hardware.kernel_log(tree, *(f"amdgpu {address(1)}: amdgpu: {line}" for line in lines))
    assert codes(accelerator(tree)["problems"]) == expected


def test_a_process_name_that_is_no_xml_hides_no_fault(tree):
    hardware.nvidia(tree, extra={0: xml("processes/process_info/process_name", "a&b <"), 1: xml("gpu_recovery_action", "Reset")})
    assert_only_the_second_card_has(tree, "reset_needed")


def test_a_card_that_is_overclocked_does_not_accuse_the_others(tree):
    limits = [xml("current_power_limit", f"{watts}.00 W") + xml("default_power_limit", "320.00 W") for watts in (336, 320)]
    hardware.nvidia(tree, extra={index: xml("gpu_power_readings", text) for index, text in enumerate(limits)})
    assert_clean(tree)


@pytest.mark.parametrize(("slot", "expected"), [(8, []), (16, ["link_degraded"])])
def test_a_narrow_link_above_the_cards_own_switch_counts_unless_the_slot_is_narrow(tree, slot, expected):
    hardware.amd(tree)
    devices = tree.root / "sys/bus/pci/devices"
    for index in (0, 1):
        write_sysfs(tree, index, {"current_link_width": "16", "max_link_width": "16"})
    tree.pci("0000:29:00.0", "8086", "352a", "0604", "pcieport")
    for name, width in (("current_link_width", 8), ("max_link_width", slot)):
        tree.write(f"/sys/bus/pci/devices/0000:29:00.0/{name}", f"{width}\n")
    (devices / address(1)).rename(devices / "0000:29:00.0" / address(1))
    (devices / address(1)).symlink_to(f"0000:29:00.0/{address(1)}")
    assert codes(accelerator(tree)["problems"]) == expected


def nvlinks(*counts):
    def links(up):
        if not up:
            return "NVML: Unable to retrieve Nvlink information as all links are inActive\n"
        return "".join(f"\t Link {n}: {'26.562 GB/s' if n < up else '<inactive>'}\n" for n in range(18))

    return "".join(f"GPU {index}: H100 (UUID: {uuid(index)})\n{links(up)}" for index, up in enumerate(counts))


@pytest.mark.parametrize(
    ("counts", "named"), [((18, 17), [1]), ((18, 0, 18, 18), [1]), ((12, 12, 12, 12), []), ((12, 12, 0, 0), []), ((0, 0), [])]
)
def test_nvlinks_are_compared_among_the_cards(tree, counts, named):
    hardware.nvidia(tree, count=len(counts))
    tree.tool("nvidia-smi", "nvlink --status", nvlinks(*counts))
    assert [each["message"][:12] for each in accelerator(tree)["problems"]] == [address(index) for index in named]


def test_a_card_with_mig_has_no_nvlinks_to_lose(tree):
    hardware.nvidia(tree, count=3, extra={1: MIG.format(INSTANCE)})
    tree.tool("nvidia-smi", "nvlink --status", nvlinks(18, 0, 18))
    assert_clean(tree)


@pytest.mark.parametrize(
    ("port", "words"),
    [
        ({}, None),
        ({"state": "1: DOWN", "physical": "2: Polling", "gbps": 10}, None),  # never cabled
        ({"gbps": 200, "layer": "Ethernet"}, None),
        ({"drops": "N/A (no PMA)"}, None),
        ({"state": "1: DOWN", "physical": "2: Polling", "drops": 1}, "has been up before"),
        ({"state": "2: INIT"}, "no subnet manager"),
        ({"gbps": 200}, "runs at 200 Gb/s"),
        ({"drops": 40}, "gone down 40 times"),
    ],
)
def test_rdma_ports(tree, port, words):
    hardware.rdma_port(tree, 0, drops=1)
    hardware.rdma_port(tree, 1, **port)
    problems = accelerator(tree)["problems"]
    assert [(each["code"], "mlx5_1:1" in each["message"], words in each["message"]) for each in problems] == (
        [("network_degraded", True, True)] if words else []
    )


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("/unrelated", "", ["gpudirect_missing"]),
        ("/sys/module/nvidia_peermem/version", "580", []),
        ("/proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.105.08", []),
    ],
)
def test_gpus_need_a_direct_way_to_the_adapters(tree, file, text, expected):
    hardware.nvidia(tree)
    hardware.rdma_port(tree, 0)
    tree.write(file, text)
    assert codes(accelerator(tree)["problems"]) == expected


def test_a_sick_card_is_left_out_of_the_plan_and_only_warnings_can_be_ignored(tree):
    hardware.nvidia(tree, count=3, hook=True, extra={0: xml(WIDTH, "16x"), 1: xml("gpu_recovery_action", "Reset"), 2: xml(WIDTH, "8x")})
    planned = plan(facts(tree), ignore_checks=["link_degraded", "reset_needed"])
    assert [unit["uuid"] for unit in planned.spec["units"]] == [uuid(0), uuid(2)]
    assert [(each["code"], each["severity"]) for each in planned.problems if each["category"] == "hardware"] == [("reset_needed", "error")]


def test_a_log_that_never_ends_or_cannot_be_read_holds_nothing_up(tree):
    host = Host(str(tree.root))
    assert kernel_log.read(host) == []
    (tree.root / "dev").mkdir()
    os.mkfifo(tree.root / "dev/kmsg")
    writer = os.open(tree.root / "dev/kmsg", os.O_RDWR)
    os.write(writer, b"6,1,2500000,-;hello\n")
    lines = []
    reader = threading.Thread(target=lambda: lines.extend(kernel_log.read(host)), daemon=True)
    reader.start()
    reader.join(60)
    os.close(writer)
    assert [str(line) for line in lines] == ["[2.500000] hello"]


@given(st.lists(st.tuples(st.integers(0, 10**12), st.text(st.characters(codec="ascii", exclude_characters="\n"), max_size=30))))
def test_any_records_of_the_log_are_read_back(records):
    text = "".join(f"3,{number},{micros},c;{words}\n DEVICE=+pci:1\n" for number, (micros, words) in enumerate(records))
    assert [(line.stamp, line.text) for line in kernel_log.parse(text, 0)] == [(micros / 1e6, words) for micros, words in records]


@given(st.lists(st.integers(0, 18), max_size=8))
def test_any_nvlink_counts_are_read_back(counts):
    assert nvidia_signals.active_nvlinks(nvlinks(*counts)) == {uuid(index): up for index, up in enumerate(counts)}


@given(damaged(hardware.nvidia_xml([0], extra={0: "".join(xml(path, sick) for path, _healthy, sick, _code in NVIDIA_SIGNS[3:12])})))
def test_damaged_xml_gives_signals_or_nothing(text):
    listing = nvidia_smi.parse_xml(text)
    assert listing is None or all(isinstance(value, (int, str)) for gpu in listing["gpus"] for value in gpu["signals"].values())
