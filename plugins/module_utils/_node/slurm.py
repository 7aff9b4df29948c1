"""Which of this node's devices Slurm has given to jobs. An allocated device may look idle, and is not ours to test."""

from __future__ import annotations

import re
import socket

from .._diagnosis import last_words
from .._host import Host
from .._records import Record


def parse_allocation(text: str) -> tuple[int, set[int] | None]:
    """From scontrol --details show node: the allocated CPUs, and the allocated GPUs' numbers (None: some, but not known which)."""
    cpus, used = re.search(r"\bCPUAlloc=([0-9]+)", text), re.search(r"\bGresUsed=(\S*)", text)
    numbers: set[int] = set()
    pattern = r"(?:^|,)(gpu|hpu|gaudi|shard|mps)(?::\(null\)|:[^:,(]+)?:([0-9]+)(?:\((?:IDX:([0-9,-]+)|[^)]*)\))?(?=,|$)"
    for kind, count, listed in re.findall(pattern, used[1] if used else ""):
        if int(count) and (kind in ("shard", "mps") or not listed):
            return int(cpus[1]) if cpus else 0, None
        for low, high in re.findall(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", listed):
            numbers.update(range(int(low), int(high or low) + 1))
    return int(cpus[1]) if cpus else 0, numbers


def allocated(host: Host, spec: Record) -> dict[str, str]:
    """Device -> why it must be left alone."""
    if not any(host.read(f"/proc/{pid}/comm") == "slurmd" for pid in host.names("/proc", "[0-9]+")):
        return {}
    aliases = host.tool("scontrol", "show", "aliases")
    name = (aliases.stdout.split() if aliases and aliases.ok else []) or [socket.gethostname().partition(".")[0]]
    answer = host.tool("scontrol", "--details", "show", "node", name[0])
    units = spec["units"]
    if not answer or not answer.ok:
        why = (last_words(answer.output, 200) or "it timed out") if answer else "it is not on PATH"
        return {unit["device"]: f"Slurm perhaps; slurmd runs, but scontrol cannot say ({why})" for unit in units}
    cpus, numbers = parse_allocation(answer.stdout)
    if spec["backend"] == "cpu":
        taken = units if cpus else []
    elif numbers is None or (numbers and any(unit["partition"] for unit in units)):  # Slurm numbers partitions in its own way.
        taken = units
    else:
        taken = [unit for unit in units if unit["number"] in numbers]
    return {unit["device"]: "a Slurm job" for unit in taken}
