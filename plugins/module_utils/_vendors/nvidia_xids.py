"""The Xids, by which NVIDIA's driver logs faults, and which of them are signs of a sick card.

A reset leaves no line in the log. So most only warn, and nvidia-smi says whether a reset is still due.
"""

from __future__ import annotations

from .._health.rules import LogRule

CATALOG = "NVIDIA's Xid catalog, as leptonai/gpud has it"
HEADER = "NVIDIA/open-gpu-kernel-modules, nverror.h"
XID = r"^NVRM: Xid \([^)]*\): "

# The catalog's immediate action -> its Xids, as of October 2025. It gives none for those from 162 on.
ACTIONS = {
    "IGNORE": "14 37 38 43 44 63 66 67 92 93 106-108 121 137 141 152 153 157 160 161",
    "RESTART_APP": "8 11 13 25 31 32 39-41 60 68-72 75-77 80 82-86 88 89 94 96-105 126-135 139",
    "WORKFLOW_XID_45": "45",
    "RESET_GPU": "46 62 64 95 109 110 119 120 136 140 143 155 156 158",
    "RESTART_BM": "79",
    "RESTART_VM": "151",
    "CHECK_MECHANICALS": "54",
    "CHECK_UVM": "159",
    "UPDATE_SWFW": "78",
    "CONTACT_SUPPORT": "1-7 9 10 12 15-24 26-30 33-36 42 47 49-53 55-59 61 65 73 81 87 90 91 111-118 122-125 138 142",
    "WORKFLOW_XID_48": "48",
    "WORKFLOW_NVLINK_ERR": "74",
    "WORKFLOW_NVLINK5_ERR": "144-150",
    "XID_154": "154",
}
# The actions that make an Xid a sign -> what NVIDIA advises, and our remedy if it is not the usual one.
# The first three above are not among them: any program can cause those Xids, or they need nothing done.
ADVICE = {
    "RESET_GPU": ("a reset", ""),
    "RESTART_VM": ("a restart of the virtual machine", "Restart the virtual machine when it is free."),
    "CHECK_MECHANICALS": ("a check of the cables", "Check the card's power cables, and how it sits in its slot."),
    "CHECK_UVM": ("a check of unified memory", ""),
    "UPDATE_SWFW": ("an update", "Update the driver and the card's firmware. A vGPU's driver must fit its host's."),
    "CONTACT_SUPPORT": ("a call to its support", "Send the card's evidence, and the output of nvidia-bug-report.sh, to its vendor."),
}
# The Xids whose subject gives a code of its own. 63, 92 and 94 need no action, but no program can cause an error of the memory.
SUBJECTS = {
    64: ("memory_failed", "a remapping failed"),
    48: ("ecc_errors", "a double-bit error"),
    63: ("ecc_errors", "a row was remapped or a page retired"),
    92: ("ecc_errors", "many single-bit errors"),
    94: ("ecc_errors", "a contained memory error"),
    95: ("ecc_errors", "an uncontained memory error"),
    140: ("ecc_errors", "an unrecovered memory error"),
    74: ("link_degraded", "an NVLink error"),
    136: ("link_degraded", "a link failed to train"),
    155: ("link_degraded", "an NVLink error that software raised"),
    62: ("driver_errors", "a micro-controller halted"),
    119: ("driver_errors", "its firmware did not answer"),
    120: ("driver_errors", "an error in its firmware"),
    143: ("driver_errors", "it failed to start"),
}
# Those without an action whose names tell of a fault of the card. Any other Xid is only kept as evidence.
WITHOUT_ACTION = {
    171: ("ecc_errors", "an uncorrectable memory error"),
    172: ("ecc_errors", "an uncorrectable SRAM error"),
    167: ("link_degraded", "a fatal timeout on PCIe"),
    173: ("link_degraded", "its link to the CPU failed"),
    168: ("driver_errors", "it has less memory than it should"),
    169: ("driver_errors", "its security processor halted"),
    175: ("driver_errors", "an error of its memory system"),
}


def xids_of(action: str) -> list[int]:
    numbers: list[int] = []
    for span in ACTIONS[action].split():
        first, _dash, last = span.partition("-")
        numbers += range(int(first), int(last or first) + 1)
    return numbers


def _by_subject(subjects: dict[int, tuple[str, str]], source: str) -> list[LogRule]:
    return [LogRule(f"{XID}{number},", code, f"Xid {number} ({meaning})", source) for number, (code, meaning) in subjects.items()]


def _by_action(action: str) -> LogRule:
    numbers = "|".join(str(number) for number in xids_of(action) if number not in SUBJECTS)
    advice, remedy = ADVICE[action]
    return LogRule(f"{XID}({numbers}),", "driver_errors", f"Xid {{value}} (NVIDIA advises {advice})", CATALOG, remedy=remedy)


RULES = (
    LogRule(rf"{XID}79,|^NVRM: GPU \S+ GPU has fallen off the bus", "device_lost", "Xid 79 (fallen off the bus)", CATALOG),
    *_by_subject(SUBJECTS, CATALOG),
    *_by_subject(WITHOUT_ACTION, HEADER),
    LogRule(rf"{XID}(14[4-9]|150),.* Fatal ", "link_degraded", "Xid {value} (a fatal NVLink error)", CATALOG),
    *map(_by_action, ADVICE),
    LogRule(rf"{XID}154,.* to 0x\w+ \((?!None)([\w ]+)\)$", "driver_errors", "Xid 154 (the recovery action {value})", CATALOG,
            ended_by=rf"{XID}154,.* \(None\)$", follows=("ecc_errors", "link_degraded")),
)  # fmt: skip
