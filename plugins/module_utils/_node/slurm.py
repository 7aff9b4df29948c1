"""Which of this node's devices Slurm has given to jobs, and how to ask it for them. An allocated device may look idle."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

from .._problems import Failure
from .._system.diagnosis import last_words
from .._system.host import Host, short_name
from .._system.numbers import number_in
from .._system.process import Outcome, UnknownUser, why_no_answer
from .._types import LaunchSpec, Unit
from . import drain_reasons, slurm_daemon

# One entry of GresUsed, such as gpu:a100:2(IDX:0-1): its kind, its count, and the numbers if they are listed.
GRES_USED = r"(?:^|,)(gpu|hpu|gaudi|shard|mps)(?::\(null\)|:[^:,(]+)?:([0-9]+)(?:\((?:IDX:([0-9,-]+)|[^)]*)\))?(?=,|$)"
# One entry of Gres, such as gpu:a100:4(S:0-1): its kind and its count.
GRES = r"(?:^|,)(gpu|hpu|gaudi)(?::[^:,(]+)?:([0-9]+)(?=[(,]|$)"
# What Slurm appends to a node's reason, once or several times. Source: slurmctld's node_mgr.c, ping_nodes.c and power_save.c.
APPENDED = r"(?: : (?:reboot issued|reboot timed out|reboot complete|Not responding|ResumeTimeout reached))+$"
# Where these releases would append the same words again, as at a second reboot, they replace the whole reason with them.
# Source: set_node_reboot_reason in their node_mgr.c.
REPLACING_RELEASES = ("21.08", "22.05")
# RESUME would end or call off these too, which are not ours, or is refused. Source: update_node in node_mgr.c.
# Before 21.08 a reboot is shown as REBOOT, or as an @ after the state.
NOT_TO_RESUME = {"DOWN", "FAIL", "INVALID_REG", "POWER_DOWN", "POWERING_DOWN", "REBOOT_REQUESTED", "REBOOT_ISSUED", "REBOOT", "@"}


@dataclass(frozen=True)
class Job:
    """How to ask Slurm for this node."""

    wait: int  # seconds
    args: list[str]  # more flags for srun


@dataclass(frozen=True)
class SlurmNode:
    name: str
    states: list[str]  # such as IDLE and DRAIN
    reason: str
    version: str  # of its slurmd

    @property
    def our_reason(self) -> str | None:
        """The reason as we gave it, if we have drained the node."""
        reason = re.sub(APPENDED, "", self.reason)
        return reason if "DRAIN" in self.states and drain_reasons.is_ours(reason) else None

    @property
    def may_resume(self) -> bool:
        return NOT_TO_RESUME.isdisjoint(self.states)

    @property
    def may_lose_reason(self) -> bool:
        """Whether the node is back from a reboot, and the next would wipe its reason."""
        return self.version.startswith(REPLACING_RELEASES) and " : reboot " in self.reason and self.may_resume


def parse_node(text: str) -> SlurmNode:
    """Read the output of scontrol show node. Slurm ends a reason's first line with who gave it and when, and indents any others."""
    name, state = re.search(r"\bNodeName=(\S+)", text), re.search(r"^\s*State=(\S+)", text, re.MULTILINE)
    version = re.search(r"\bVersion=(\S+)", text)
    reason = re.search(r"^( *)Reason=(.*?)(?: \[[^\[\]]*@[^\[\]]*\])?((?:\n\1 {7}.*)*)$", text, re.MULTILINE)
    return SlurmNode(
        name[1] if name else "",
        re.findall(r"[A-Z_]+|@", state[1]) if state else [],
        reason[2] + reason[3] if reason else "",
        version[1] if version else "",
    )


def parse_allocation(text: str) -> tuple[int, set[int] | None]:
    """Read the output of scontrol --details show node.

    Return the count of allocated CPUs and the numbers of the allocated GPUs. None means some, but not known which.
    """
    allocation, used = re.search(r"\bCPUAlloc=([0-9]+)", text), re.search(r"\bGresUsed=(\S*)", text)
    cpus = int(allocation[1]) if allocation else 0
    numbers: set[int] = set()
    for kind, count, listed in re.findall(GRES_USED, used[1] if used else ""):
        if int(count) and (kind in ("shard", "mps") or not listed):
            return cpus, None
        for low, high in re.findall(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", listed):
            numbers.update(range(int(low), int(high or low) + 1))
    return cpus, numbers


def tool(host: Host, name: str, *arguments: str) -> Outcome | None:
    """Run one of Slurm's commands, wherever it is installed. Returns None if it is not."""
    return host.tool(*slurm_daemon.command(host, name), *arguments)


def _configured_name(host: Host) -> str:
    aliases = tool(host, "scontrol", "show", "aliases")
    names = aliases.stdout.split() if aliases and aliases.ok else []
    return names[0] if names else short_name()


def _registered_name(host: Host) -> str | None:
    """Return the node for which a slurmd has registered from this host. It costs a list of all nodes."""
    listing = tool(host, "scontrol", "--all", "--oneliner", "show", "node") if slurm_daemon.pids(host) else None
    hosts = re.findall(r"^NodeName=(\S+) .*?\bNodeHostName=(\S+)", listing.stdout if listing else "", re.MULTILINE)
    return next((name for name, hostname in hosts if hostname == short_name()), None)


def show_node(host: Host) -> Outcome | None:
    """Ask scontrol about this node, under the name that Slurm has for it.

    A dynamic node is not in slurm.conf. With slurmd -Z it has the name after -N, or else the host's with its domain, and with -F
    the controller chooses one. Either way it registers its short host name. Source: slurmd.c, and slurmctld's node_mgr.c and proc_req.c.
    """
    answer = tool(host, "scontrol", "--details", "show", "node", slurm_daemon.given_name(host) or _configured_name(host))
    registered = _registered_name(host) if answer and not answer.ok and "not found" in answer.output else None
    return tool(host, "scontrol", "--details", "show", "node", registered) if registered else answer


def is_drained_by_us_and_empty(host: Host) -> bool:
    """Tell whether this node has no job, and can get none. Slurm would not give it to the probe either."""
    answer = show_node(host)
    return bool(answer and answer.ok and parse_node(answer.stdout).our_reason and not parse_allocation(answer.stdout)[0])


def whole_node(text: str) -> list[str]:
    """Read the output of scontrol show node, and return srun's flags for all of that node."""
    fields = dict(re.findall(r"\b(NodeName|Partitions|Gres)=(\S+)", text))
    counts: Counter[str] = Counter()
    for kind, count in re.findall(GRES, fields.get("Gres", "")):
        counts[kind] += int(count)
    wanted = {
        "nodelist": fields.get("NodeName"),
        "partition": fields.get("Partitions"),
        "gres": ",".join(f"{kind}:{count}" for kind, count in counts.items()),
    }
    flags = [f"--{flag}={value}" for flag, value in wanted.items() if value]
    return ["--nodes=1", "--ntasks=1", "--exclusive", "--mem=0", *flags]


def srun(timeout: float, job: Job) -> list[str]:
    """Return the start of a command that runs on this node once Slurm can give all of it."""
    host = Host()
    answer = show_node(host)
    if not answer or not answer.ok:
        raise Failure("slurm_failed", f"scontrol cannot describe this node: {why_no_answer(answer)}")
    limits = [f"--immediate={job.wait}", f"--time={int(timeout // 60) + 1}"]
    return [*slurm_daemon.command(host, "srun"), "--job-name=torchyard", *limits, *whole_node(answer.stdout), *job.args]


def stayed_busy(outcome: Outcome) -> bool:
    """Tell whether srun gave up waiting. Any other refusal is a failure."""
    refusal = re.search(r"Unable to allocate resources: (.*)|srun: (?:error: )?(unrecognized option.*)", outcome.stderr)
    if refusal and not re.search("busy|not available|timed out|Immediate execution", refusal[0]):
        raise Failure("slurm_failed", f"Slurm refused the probe's job: {last_words(outcome.stderr)}")
    return bool(refusal)


def possible_numbers(units: list[Unit]) -> dict[str, set[int]]:
    """Return device -> the numbers that Slurm may have for it.

    With AutoDetect or Links it counts in the driver's order, as we do. Otherwise it counts the device files, whose order
    may differ. scontrol does not say which. Source: Slurm's guide to generic resources.
    """
    possible = {unit["device"]: {unit["number"]} for unit in units}
    files = {unit["device"]: unit["gate"] or "" for unit in units}
    if not all(files.values()):
        return possible
    in_file_order = sorted(files, key=lambda device: number_in(files[device]) or 0)
    for device, number in zip(in_file_order, sorted(unit["number"] for unit in units)):
        possible[device].add(number)
        counted_from_zero = re.fullmatch(r"/dev/(?:nvidia|accel/accel|hl)([0-9]+)", files[device])
        if counted_from_zero:  # Its name also counts the cards that are not among the units.
            possible[device].add(int(counted_from_zero[1]))
    return possible


def allocated(host: Host, spec: LaunchSpec) -> dict[str, str]:
    """Return device -> why it must be left alone, for the devices that Slurm has given away."""
    if not slurm_daemon.pids(host):
        return {}
    answer = show_node(host)
    units = spec["units"]
    if not answer or not answer.ok:
        return {unit["device"]: UnknownUser.of("slurmd runs, but scontrol", answer) for unit in units}
    cpus, numbers = parse_allocation(answer.stdout)
    has_partitions = any(unit["partition"] for unit in units)  # Slurm numbers those in its own way.
    if spec["backend"] == "cpu":
        taken = units if cpus else []
    elif numbers is None or (numbers and has_partitions):
        taken = units
    else:
        possible = possible_numbers(units)
        taken = [unit for unit in units if possible[unit["device"]] & numbers]
    return {unit["device"]: "a Slurm job" for unit in taken}
