"""The form of a signature, which is what a tool prints for a cause that we know. The files named *_errors.py list them.

A signature counts only for the tools that print it: a broken pipe is the registry's fault in skopeo, and not in PyTorch.
The first match wins, so causes precede their symptoms.

Vendors and engines have their own signatures, which each known.py adds here as it is imported. So a module that runs neither
carries neither, and whatever explains a container's output must import both.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Union


class Signature(NamedTuple):
    pattern: str  # searched for in each line, in any case
    code: str  # or SAME_CODE
    remedy: str | None = None  # if it is not the code's usual one
    category: str | None = None  # likewise
    is_symptom: bool = False  # It follows from many causes, so it counts only if no line names one.


# For a text that suggests a remedy, but says no more of the kind of failure than the caller knows.
SAME_CODE = ""


def symptom(pattern: str, code: str, remedy: str | None = None) -> Signature:
    return Signature(pattern, code, remedy, is_symptom=True)


class Stage(enum.Enum):
    """The kinds of failure in a container, causes first. Within each, the vendors' signatures precede the general ones."""

    DRIVER = "The node's driver does not work."
    START = "The container does not start, or lacks something."
    FAULT = "A device fails at its work."
    MISFIT = "The image does not fit the driver, the firmware or the card."
    ACCESS = "A device cannot be opened, or has no room."
    NO_DEVICE = "PyTorch gets no device."


# A stage in a container, or the name of a vendor's program -> the signatures that count there.
VendorSignatures = Mapping[Union[Stage, str], Sequence[Signature]]

# Stands for all that a container's output may come from: the engine, its runtime and hooks, the driver and PyTorch.
CONTAINER = "container"

of_vendors: dict[Stage | str, list[Signature]] = {}
of_engines: list[Signature] = []
programs_of_engines: set[str] = set()


def add_vendor(signatures: VendorSignatures) -> None:
    for source, listed in signatures.items():
        of_vendors.setdefault(source, []).extend(listed)


def add_engine(programs: Sequence[str], signatures: Sequence[Signature]) -> None:
    """An engine's signatures count for the others' programs too, since Docker passes on what containerd says."""
    programs_of_engines.update(programs)
    of_engines.extend(signatures)
