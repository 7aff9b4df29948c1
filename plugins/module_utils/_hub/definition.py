"""Apptainer definition files: what they start from, which files they take in, and how to start them from our registry."""

from __future__ import annotations

import re
import shlex
from typing import NamedTuple

from .._problems import Failure

# "Keyword: value", perhaps with a comment after it.
KEYWORD = re.compile(r"\s*(\w+)\s*:\s*(.*?)\s*(?:\s#.*)?")
FILES_SECTION = re.compile(r"%(files|appfiles\s+\S+)\s*(#.*)?", re.IGNORECASE)
# The keywords that together name a stage's base in a registry, in their order in that name.
NAME_KEYWORDS = ("registry", "namespace", "from")


class _HeaderLine(NamedTuple):
    line_index: int
    value: str


# A stage's header, by keyword in lower case.
_Header = dict[str, _HeaderLine]


def _headers(text: str) -> list[_Header]:
    """Return each stage's header, which runs from its Bootstrap line to its first section."""
    headers: list[_Header] = []
    in_header = False
    for index, line in enumerate(text.split("\n")):
        if line.lstrip().startswith("%"):
            in_header = False
        found = KEYWORD.fullmatch(line)
        if not found:
            continue
        keyword = found[1].lower()
        # After the first stage, an indented Bootstrap line is part of some script.
        if keyword == "bootstrap" and (not headers or not line[0].isspace()):
            headers.append({})
            in_header = True
        if in_header:
            headers[-1][keyword] = _HeaderLine(index, found[2])
    return headers


def _local_image(header: _Header) -> str | None:
    if header["bootstrap"].value.lower() == "localimage" and "from" in header:
        return header["from"].value
    return None


def base_image(text: str, path: str) -> str | None:
    """Return the registry image that the last stage starts from, if it does. path names the file in the error."""
    headers = _headers(text)
    if not headers:
        raise Failure("bad_file", f"{path}, line 1: an Apptainer definition starts with Bootstrap:", "Correct the file.")
    header = headers[-1]
    if header["bootstrap"].value.lower() != "docker":
        return None
    parts = [header[keyword].value for keyword in NAME_KEYWORDS if keyword in header]
    name = "/".join(part for part in parts if part).removeprefix("docker://")
    has_build_argument = "{{" in name
    return None if has_build_argument else name


def local_base(text: str) -> str | None:
    """Return the file or folder that the last stage starts from, if it does."""
    return _local_image(_headers(text)[-1])


def rebased(text: str, reference: str) -> str:
    """Return the definition with its last stage starting from reference. Every line keeps its number."""
    lines = text.split("\n")
    for keyword, line in _headers(text)[-1].items():
        if keyword in NAME_KEYWORDS:
            lines[line.line_index] = f"From: {reference}" if keyword == "from" else ""
    return "\n".join(lines)


def _source_of(line: str) -> str:
    """Return the first word of a line under %files."""
    try:
        return shlex.split(line)[0]
    except ValueError:  # an unpaired quote, which is part of the name
        return line.split()[0]


def inputs(text: str) -> list[str]:
    """Return the patterns of the files that the build reads from the host: local images, and those under %files."""
    local_images = [_local_image(header) for header in _headers(text)]
    patterns = [image for image in local_images if image is not None]
    in_files = False
    for raw_line in text.split("\n"):
        line = raw_line.strip()
        if line.startswith("%") or line.lower().startswith("bootstrap:"):
            in_files = bool(FILES_SECTION.fullmatch(line))
        elif in_files and line and not line.startswith("#"):
            patterns.append(_source_of(line))
    return patterns
