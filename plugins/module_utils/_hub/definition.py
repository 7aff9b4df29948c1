"""Apptainer definition files: what they start from, which files they take in, and how to start them from our registry."""

from __future__ import annotations

import re
import shlex

from .._problems import Failure

KEYWORD = re.compile(r"\s*(\w+)\s*:\s*(.*?)\s*(?:\s#.*)?")


def _stages(text: str) -> list[dict[str, tuple[int, str]]]:
    """Each stage's header: keyword -> (index of its line, value)."""
    stages: list[dict[str, tuple[int, str]]] = []
    in_header = False
    for index, line in enumerate(text.split("\n")):
        found = KEYWORD.fullmatch(line)
        if found and found[1].lower() == "bootstrap" and (not stages or not line[0].isspace()):
            stages.append({})
            in_header = True
        in_header = in_header and not line.lstrip().startswith("%")
        if found and in_header:
            stages[-1][found[1].lower()] = index, found[2]
    return stages


def base_image(text: str, path: str) -> str | None:
    """The registry image that the last stage starts from, if it does."""
    stages = _stages(text)
    if not stages:
        raise Failure("bad_file", f"{path}, line 1: an Apptainer definition starts with Bootstrap:", "Correct the file.")
    header = {key: value for key, (_index, value) in stages[-1].items()}
    name = "/".join(filter(None, (header.get(key) for key in ("registry", "namespace", "from")))).removeprefix("docker://")
    return name if header["bootstrap"].lower() == "docker" and "{{" not in name else None


def local_base(text: str) -> str | None:
    """The file or folder that the last stage starts from, if it does."""
    header = _stages(text)[-1]
    return header["from"][1] if header["bootstrap"][1].lower() == "localimage" and "from" in header else None


def rebased(text: str, reference: str) -> str:
    lines, header = text.split("\n"), _stages(text)[-1]
    for key in header.keys() & {"registry", "namespace", "from"}:
        lines[header[key][0]] = f"From: {reference}" if key == "from" else ""
    return "\n".join(lines)


def inputs(text: str) -> list[str]:
    """The patterns of files that the build reads from the host: those under %files, and local images."""
    found = [stage["from"][1] for stage in _stages(text) if stage["bootstrap"][1].lower() == "localimage" and "from" in stage]
    copying = False
    for line in (line.strip() for line in text.split("\n")):
        if line.startswith("%") or line.lower().startswith("bootstrap:"):
            copying = bool(re.fullmatch(r"%(files|appfiles\s+\S+)\s*(#.*)?", line, re.IGNORECASE))
        elif copying and line and not line.startswith("#"):
            try:
                found += shlex.split(line)[:1]
            except ValueError:  # an unpaired quote, which is part of the name
                found.append(line.split()[0])
    return found
