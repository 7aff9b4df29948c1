"""Runs the probe on a node's devices, in the image and with the flags that users will get."""

from __future__ import annotations

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import _command, _files, _probing
from .._engines.base import Container
from .._engines.known import engine_of
from .._records import Record

CONTAINER = "torchyard-probe"


@contextlib.contextmanager
def mounted_payload(payload: dict[str, str]) -> Iterator[str]:
    """A folder with the probe's files. Runs take turns, or they would spoil each other's rates."""
    lock = os.open("/run", os.O_RDONLY)  # a folder, so that locking leaves no file behind
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with tempfile.TemporaryDirectory(prefix="torchyard-") as folder:
            for name, text in payload.items():
                _files.write(Path(folder, "payload", name), text)
            yield f"{folder}/payload"
    finally:
        os.close(lock)


def run_script(deployment: Record, folder: str, arguments: list[str], timeout: float, host_network: bool = False) -> _command.Outcome:
    engine, spec = engine_of(deployment["engine"]), deployment["spec"]
    container = Container(
        deployment["image"]["local_reference"],
        ["python3", f"{_probing.MOUNT}/{arguments[0]}", *arguments[1:]],
        name=CONTAINER,
        mounts=[(folder, _probing.MOUNT, True)],
        host_network=host_network,
    )

    def attempt() -> _command.Outcome:
        outcome = _command.run(engine.run_argv(spec, container), timeout + _probing.GRACE, {"PATH": _command.search_path(*spec["path"])})
        if not outcome.ok:
            engine.remove_container(CONTAINER)
        return outcome

    outcome = attempt()
    # A run that was killed may have left its container, which the failed attempt has now removed.
    return attempt() if outcome.rc and "already" in outcome.stderr and CONTAINER in outcome.stderr else outcome


def probe(deployment: Record, folder: str, units: list[Record], level: str, timeout: float) -> Record:
    request = _probing.request(deployment["spec"], units, level=level, timeout=timeout)
    return _probing.results(deployment["spec"], units, run_script(deployment, folder, ["probe.py", request], timeout))


def verify(check: bool, deployment: Record, payload: dict[str, str], level: str, timeout: float, fallback: Record | None) -> Record:
    units = deployment["spec"]["units"]
    if check:
        return {"result": None}
    with mounted_payload(payload) as folder:
        result = probe(deployment, folder, units, level, timeout)
        failed = [unit for unit, device in zip(units, result["devices"]) if device["status"] == "fail"]
        if fallback and 0 < len(failed) < len(units):
            before = probe({**deployment, "image": fallback}, folder, failed, level, timeout)
            result["regressed"] = [device["device"] for device in before["devices"] if device["status"] == "pass"]
    return {"result": result}
