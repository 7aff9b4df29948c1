"""Turns what a tool printed into a problem. The files named *_errors.py have the texts that we know."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .._problems import ERROR, problem
from .._types import Problem
from .container_errors import BY_STAGE, without_noise
from .signatures import CONTAINER, Signature, Stage, of_engines, of_vendors, programs_of_engines
from .tool_errors import BY_TOOL, DISK, KERNEL_LIMITS, OF_ANY_OTHER_TOOL, REGISTRY_CLIENT

LONGEST_LINE = 4000  # that is searched for a signature


def printable(text: str) -> str:
    """Replace control characters by spaces, so that a node's output can neither steer a terminal nor break XML."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)


def last_words(output: str, limit: int = 600, most_lines: int = 6) -> str:
    """Return the end of a tool's output on one line, without colours, progress bars or logrus's wrapping."""
    # A URL's query is long, and may be a signed grant.
    output = re.sub(r"(https?://[^\s\"?]+)\?[^\s\"\\]+", r"\1", output)
    output = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", output)
    lines = [line.strip() for line in output.splitlines() if line.strip()]

    fatal_messages = []
    for line in lines:
        found = re.search(r'level=fatal msg="(.*)"', line)
        if found:
            fatal_messages.append(found[1].replace('\\"', '"').replace("\\n", " "))

    text = " ".join(fatal_messages or lines[-most_lines:])
    text = " ".join(text.split())
    if len(text) <= limit:
        return text
    return f"{text[: limit // 3]} ... {text[-2 * limit // 3 :]}"


def of_tool(tool: str) -> Sequence[Signature]:
    """Return the signatures of a program, or of CONTAINER, in the order in which they are tried."""
    if tool == CONTAINER:
        in_stages: list[Signature] = []
        for stage in Stage:
            in_stages += (*of_vendors.get(stage, ()), *BY_STAGE.get(stage, ()))
        return (*in_stages, *of_engines, *KERNEL_LIMITS, *DISK)
    if tool in programs_of_engines:
        return (*of_engines, *KERNEL_LIMITS, *DISK, *REGISTRY_CLIENT)
    return of_vendors.get(tool) or BY_TOOL.get(tool, OF_ANY_OTHER_TOOL)


def _first_signature(lines: list[str], signatures: list[Signature]) -> tuple[str, Signature] | None:
    """Return the first of the signatures that any of these lines matches, and that line."""
    for signature in signatures:
        for line in lines:
            if re.search(signature.pattern, line, re.IGNORECASE):
                return line, signature
    return None


def _best_signature(words: str, output: str, tool: str) -> tuple[str, Signature] | None:
    """The last words decide first: earlier lines may be warnings about something that then worked."""
    lines = [line[:LONGEST_LINE] for line in output.splitlines()]
    for is_symptom in (False, True):
        signatures = [each for each in of_tool(tool) if each.is_symptom == is_symptom]
        match = _first_signature([words], signatures) or _first_signature(lines, signatures)
        if match:
            return match
    return None


def diagnose(doing: str, output: str, fallback: str, tool: str = "") -> Problem:
    """Return the problem of a step in which a tool failed with this output. fallback is its code if no signature matches.

    The tool's own words always stay in the message.
    """
    if tool == CONTAINER:
        output = without_noise(output)
    words = last_words(output) or "it printed nothing"
    match = _best_signature(words, output, tool)
    if not match:
        return problem(fallback, f"{doing}: {words}", severity=ERROR)
    line, signature = match
    if line != words:
        words = f"{last_words(line)} ... {words}"
    found = problem(signature.code or fallback, f"{doing}: {words}", signature.remedy, ERROR)
    return {**found, "category": signature.category or found["category"]}
