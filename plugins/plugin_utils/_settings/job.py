"""Checks pytorch_job. Its values end up in job scripts and in commands, where they must stay plain text."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...module_utils._system import exposure, sizes
from ...module_utils._system.masking import quoted
from .checks import bad, known_keys, like, public_arguments
from .groups import JobRequest


class Rule(NamedTuple):
    pattern: str
    example: str  # what it must be, for the error


DEFAULTS = {"gres": "gpu", "cpus": "4", "memory": "16G", "memory_resource": "rmem", "time": "04:00:00", "parallel_environment": "smp"}
NAME = Rule(r"[\w.,:@+-]*", "a name")
RULES = {
    "partition": NAME,
    "queue": NAME,
    "account": NAME,
    "gpus": Rule(r"[0-9]*", "a number"),  # Without a number, it follows the cluster.
    "gres": Rule(r"\w[\w.:-]*", "a name such as gpu or gpu:a100"),
    "cpus": Rule(r"[1-9][0-9]*", "a number"),
    "memory_resource": Rule(r"\w+", "a name such as h_vmem"),
    "parallel_environment": Rule(r"\w[\w.*-]*", "a name such as smp"),
}
# The keys that hold a site's own lines -> what starts such a line in a script.
LINES = {"slurm_lines": "#SBATCH", "gridengine_lines": "#$"}
# The separators in a time -> the seconds that each of its numbers stands for. Source: --time in sbatch(1).
TIME_FORMS = {
    "": (60,),
    ":": (60, 1),
    "::": (3600, 60, 1),
    "-": (86400, 3600),
    "-:": (86400, 3600, 60),
    "-::": (86400, 3600, 60, 1),
}
NO_LIMIT = ("unlimited", "infinite", "-1")


def _seconds(name: str, given: object) -> int:
    """Return the length of one of Slurm's times. As there, 0 means no limit."""
    if isinstance(given, int) and given >= 60:  # YAML makes 60 of 1:00, and no smaller number of any time.
        raise bad(
            name, f'is the number {given}, and YAML makes a number of 12:00:00 too. Put it in quotes: "12:00:00", or "90" for minutes'
        )
    text = str(given)
    if text.lower() in NO_LIMIT:
        return 0
    numbers, units = re.split("[-:]", text), TIME_FORMS.get(re.sub("[0-9]", "", text))
    if not units or not all(numbers):
        raise bad(name, f'holds {quoted(given)}, but must be one of Slurm\'s times, such as "90", "12:00:00" or "2-00:00:00"')
    return sum(int(number) * unit for number, unit in zip(numbers, units))


def _lines(name: str, given: str | list[str] | None, prefix: str) -> list[str]:
    """Check a scheduler's own options, and return them without the prefix, which users may have typed too."""
    typed = given if isinstance(given, list) else str(given or "").splitlines()
    lines = [str(line).strip().removeprefix(prefix).strip() for line in typed if str(line).strip()]
    public_arguments(exposure.FOR_JOBS)(name, lines)
    like(r"-[^\x00-\x1f]+", "one of the scheduler's options, such as --qos=normal or -P project")(name, lines)
    for line in lines:
        try:
            shlex.split(line, comments=True)
        except ValueError as error:
            raise bad(name, f"holds {quoted(line)}, which has a quote that is not closed, or ends in a backslash") from error
    return lines


def checked(name: str, given: Mapping[str, Any]) -> JobRequest:
    """Check the keys and their values, and fill in the defaults."""
    known_keys(name, given, [*RULES, "memory", "time", *LINES])
    values = {**DEFAULTS, **{key: value for key, value in given.items() if value not in (None, "")}}
    fields: dict[str, Any] = {key: _lines(f"{name}.{key}", values.get(key), prefix) for key, prefix in LINES.items()}
    for key, rule in RULES.items():
        fields[key] = str(like(rule.pattern, rule.example)(f"{name}.{key}", values.get(key, "")))
    return JobRequest(
        **fields,
        memory=sizes.for_schedulers(str(values["memory"]), f"pytorch_{name}.memory"),
        time=str(values["time"]),
        seconds=_seconds(f"{name}.time", values["time"]),
        slots=int(fields["cpus"]) if given.get("cpus") else 1,
    )
