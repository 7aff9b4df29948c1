"""Which of this node's devices Slurm has given to jobs, and how to ask it for them. An allocated device may look idle."""

from __future__ import annotations

import re
from collections import Counter

from .._problems import Failure
from .._system.diagnosis import last_words
from .._system.host import Host, short_name
from .._system.numbers import Record
from .._system.process import Outcome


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


def _show_node(host: Host) -> Outcome | None:
    aliases = host.tool("scontrol", "show", "aliases")
    name = (aliases.stdout.split() if aliases and aliases.ok else []) or [short_name()]
    return host.tool("scontrol", "--details", "show", "node", name[0])


def _why_not(answer: Outcome | None) -> str:
    return (last_words(answer.output, 200) or "it timed out") if answer else "it is not on PATH"


def whole_node(text: str) -> list[str]:
    """From scontrol show node: srun's flags for all of that node."""
    fields = dict(re.findall(r"\b(NodeName|Partitions|Gres)=(\S+)", text))
    counts: Counter[str] = Counter()
    for kind, count in re.findall(r"(?:^|,)(gpu|hpu|gaudi)(?::[^:,(]+)?:([0-9]+)(?=[(,]|$)", fields.get("Gres", "")):
        counts[kind] += int(count)
    wanted = {
        "nodelist": fields.get("NodeName"),
        "partition": fields.get("Partitions"),
        "gres": ",".join(f"{k}:{n}" for k, n in counts.items()),
    }
    return ["--nodes=1", "--ntasks=1", "--exclusive", "--mem=0", *(f"--{flag}={value}" for flag, value in wanted.items() if value)]


def srun(timeout: float, wait: int, args: list[str]) -> list[str]:
    """The start of a command that runs on this node once Slurm can give all of it."""
    answer = _show_node(Host())
    if not answer or not answer.ok:
        raise Failure("slurm_failed", f"scontrol cannot describe this node: {_why_not(answer)}")
    return ["srun", "--job-name=torchyard", f"--immediate={wait}", f"--time={int(timeout // 60) + 1}", *whole_node(answer.stdout), *args]


def stayed_busy(outcome: Outcome) -> bool:
    """Whether srun gave up waiting. Any other refusal is a failure."""
    refusal = re.search(r"Unable to allocate resources: (.*)|srun: (?:error: )?(unrecognized option.*)", outcome.stderr)
    if refusal and not re.search("busy|not available|timed out|Immediate execution", refusal[0]):
        raise Failure("slurm_failed", f"Slurm refused the probe's job: {last_words(outcome.stderr)}")
    return bool(refusal)


def allocated(host: Host, spec: Record) -> dict[str, str]:
    """Device -> why it must be left alone."""
    if not any(host.read(f"/proc/{pid}/comm") == "slurmd" for pid in host.names("/proc", "[0-9]+")):
        return {}
    answer = _show_node(host)
    units = spec["units"]
    if not answer or not answer.ok:
        return {unit["device"]: f"Slurm perhaps; slurmd runs, but scontrol cannot say ({_why_not(answer)})" for unit in units}
    cpus, numbers = parse_allocation(answer.stdout)
    if spec["backend"] == "cpu":
        taken = units if cpus else []
    elif numbers is None or (numbers and any(unit["partition"] for unit in units)):  # Slurm numbers partitions in its own way.
        taken = units
    else:
        taken = [unit for unit in units if unit["number"] in numbers]
    return {unit["device"]: "a Slurm job" for unit in taken}
