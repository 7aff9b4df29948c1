"""What the mirror host already has, which a bundle therefore need not bring."""

from __future__ import annotations

import contextlib

from .._problems import Failure
from .._system import process
from .._system.host import platform_name
from .._system.numbers import Record
from . import program
from .mirror import Mirror


def stock(check: bool, images: list[Record], registry: Record, storage: str | None, image: str) -> Record:
    present = []
    if process.which("skopeo"):
        target = Mirror.of(registry, storage)
        with contextlib.suppress(Failure):  # No registry yet, or a stopped one: the bundle then brings everything.
            present = [f"{each['path']}@{each['digest']}" for each in images if not target.damaged(each) and target.has(each)]
    return {"present": present, "needs_image": bool(storage) and program.needs_image(image), "platform": platform_name()}
