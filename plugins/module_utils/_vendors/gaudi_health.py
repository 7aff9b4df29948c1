"""The signs of a sick Gaudi card. gaudi.py and gaudi_ports.py read the signals."""

from __future__ import annotations

from .._health.conditions import above, says
from .._health.rules import LogRule, Rule, Signs, Start

HL_SMI = "Intel's manual of hl-smi"
HABANALABS = "The driver habanalabs"
OUR_OWN = "Our own, from a public report of a Gaudi 2 node"

PORTS = (
    "Reset the card when it is free. If this stays, reseat it and the card at the link's other end. "
    "On Gaudi 2, port 9 drops whenever the driver retries an uncabled port 8, so first set port 8's network interface down."
)
RULES = (
    Rule("dram_uncorrectable_ever", above(0), "ecc_errors", "{value} uncorrectable memory errors in its life", HL_SMI),
    Rule("dram_uncorrectable", above(0), "ecc_errors", "{value} uncorrectable memory errors since the driver was loaded", HL_SMI),
    Rule("ports_down", says(".+"), "link_degraded", "its internal port {value} is down", HL_SMI, PORTS),
    Rule("ports_flapping", says(".+"), "link_degraded", "its internal port {value} keeps going down", OUR_OWN, PORTS),
)

LOADING = r"habanalabs.*: loading driver"
DRIVER = r"(habanalabs\w*|accel)[ :]"
TAKEN = r"Successfully added device"
# A reset, a page fault and a command that timed out are no sign, since any program can cause them.
LOG_RULES = (
    LogRule(r"is NOT usable", "device_lost", "a reset or a start that failed", HABANALABS, rf"Successfully finished resetting|{TAKEN}"),
    LogRule(r"ECC error detected.*critical 1", "ecc_errors", "an uncorrectable error", HABANALABS),
    LogRule(r"System Critical Error Interrupt - HBM(?!.*CATTRIP)|Beat[0-9]+ ECC DERR|HBM[0-9]+ pc[0-9]+ interrupts info.* DERR=1",
            "ecc_errors", "a critical error of its memory", HABANALABS),
    LogRule(r"PCIE_FATAL_ERR: |heartbeat failed! PCI link is broken", "link_degraded", "a fatal error of its PCIe link", HABANALABS),
    LogRule(r"Device heartbeat failed|EQ heartbeat event was not received", "driver_errors", "firmware that did not answer", HABANALABS,
            follows=("ecc_errors", "link_degraded")),
    LogRule(r"CPLD shutdown event", "driver_errors", "that its board shut it down", HABANALABS, follows=("device_hot",)),
    LogRule(r"Clock throttling due to overheating", "device_throttled", "thermal throttling", HABANALABS),
    LogRule(r"PWR_BRK_ENTRY event received", "device_throttled", "that the power brake came on", HABANALABS),
    LogRule(r"temperature error cause|SEI CATTRIP asserted|Received high temp", "device_hot", "a critical temperature", HABANALABS),
)  # fmt: skip

START = Start(
    begins=LOADING,
    of_interest=rf"{DRIVER}.*(?i:fail|error|stuck|timeout|cannot boot|did not run)",
    refused=r"Failed to initialize \w+\. Device .*is NOT usable|Fatal error during habanalabs device init",
    succeeded=rf"{DRIVER}.*{TAKEN}",
    causes=(
        LogRule(r"Firmware file \S+ is not found", "device_lost", "a firmware file that is missing", HABANALABS,
                remedy="Install the firmware package of the driver's release, and load the driver again."),
        LogRule(r"Device boot (error|progress) - ", "device_lost", "that its firmware did not boot", HABANALABS),
    ),
)  # fmt: skip

SIGNS = Signs(
    RULES,
    LOG_RULES,
    of_interest=(
        rf"{DRIVER}.*(?i:reset|ECC|DERR|overheating|Thermal envelop|NOT usable|{TAKEN}|Error Interrupt|PCIE_FATAL|heartbeat|PWR_BRK"
        r"|temperature error|high temp|Port [0-9]+: link )"
    ),
    driver_loaded=LOADING,
    start=START,
)
