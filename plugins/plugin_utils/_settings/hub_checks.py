"""Checks the settings of the hub. Their values end up in scripts, module files and definitions, where they must stay text."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...module_utils._system.numbers import Record
from . import site_image
from .checks import bad, known_keys, like

WORD = r"[\w.,:@+-]*"
# Key of pytorch_job -> (default, pattern, what it must be). Without a number, gpus follows the cluster.
JOB = {
    "partition": ("", WORD, "a name"),
    "queue": ("", WORD, "a name"),
    "account": ("", WORD, "a name"),
    "gpus": ("", r"[0-9]*", "a number"),
    "gres": ("gpu", r"\w[\w.:-]*", "a name such as gpu or gpu:a100"),
    "cpus": ("4", r"[1-9][0-9]*", "a number"),
    "memory": ("16G", r"[0-9]+[KMG]", "a size such as 16G"),
    "memory_resource": ("rmem", r"\w+", "a name such as h_vmem"),
    "time": ("04:00:00", r"[0-9]+:[0-5][0-9]:[0-5][0-9]", 'hours, minutes and seconds in quotes, such as "12:00:00"'),
}
packages = like(r"[A-Za-z0-9_][^\x00-\x1f]*", "a package such as matplotlib or scipy==1.13.1")
folder = like(r"(~/|/)[\w@+=./-]+", "a path that starts with / or ~/ and has only letters, digits and @+=._-")


def _job(name: str, value: Record) -> dict[str, str]:
    known_keys(name, value, JOB)
    return {key: str(like(pattern, example)(f"{name}.{key}", value.get(key, default))) for key, (default, pattern, example) in JOB.items()}


def _public(name: str, value: Any) -> Any:
    for text in value if isinstance(value, list) else [value]:
        if re.search(r"://[^/]*@|/t/[\w-]{16,}", text):  # without the value, which holds a secret
            raise bad(name, "must not hold credentials, which every user could then read. Put them in the builder's ~/.netrc")
    return like(r"[^\s,\x00-\x1f]*", "a name, URL or folder without spaces or commas")(name, value)


def _channels(name: str, value: list[str]) -> list[str]:
    if not value:
        raise bad(name, "is an empty list")
    return [f"file://{each}" if each.startswith("/") else each for each in _public(name, value)]


def _site_image(name: str, value: Record) -> Record | None:
    known_keys(name, value, ("definition", "conda", "pip"))
    if value.get("definition"):
        if value.get("conda") or value.get("pip"):
            raise bad(name, "takes either a definition or packages. Install the packages in the definition's %post")
        return site_image.glance(Path(str(value["definition"])).expanduser().absolute())
    lists = {tool: value.get(tool) or [] for tool in ("conda", "pip")}
    lists = {tool: list(map(str, packages(f"{name}.{tool}", each if isinstance(each, list) else [each]))) for tool, each in lists.items()}
    for tool, torch in (("conda", "pytorch(-[cg]pu)?"), ("pip", "torch")):
        for spec in lists[tool]:
            if re.match(rf"{torch}(?![\w-])", spec) and not re.match(rf"{torch}==?[0-9]", spec):
                raise bad(f"{name}.{tool}", f"holds {spec!r}, which must name its version, as in {re.split('[^a-z-]', spec)[0]}==2.13.0")
    return lists if any(lists.values()) else None


REFINE: dict[str, Callable[[str, Any], Any]] = {
    "hub": lambda name, value: folder(name, value).rstrip("/"),
    "build_tmp": folder,
    "wheel_dir": like(r"(/[\w@+=./-]+)?", "an absolute path that has only letters, digits and @+=._-"),
    "site_image": _site_image,
    "env_torch": like(r"[0-9]+\.[0-9]+\.[0-9]+", "a whole version such as 2.13.0"),
    "env_python": like(r"(3\.([89]|[1-9][0-9])(\.[0-9]+)?)?", 'a version in quotes, such as "3.10"'),
    "env_packages": packages,
    "env_build": like(r"auto|cpu|cu[0-9]{3}|rocm[0-9.]+", "auto, cpu, or a build such as cu126 or rocm7.2"),
    "conda_channels": _channels,
    "pip_index": _public,
    "torch_index": _public,
    "job": _job,
}
