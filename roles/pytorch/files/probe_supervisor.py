"""Starts a process for each device, keeps them in step, and ends those that hang. It never imports torch.

A worker's standard input is a socket to the supervisor. The worker says when it starts and ends its imports, and
torch.compile. Its first report says that it is ready: for the burn-in, or as a neighbour under load. The supervisor's
only message starts the burn-in, or stops the neighbour.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from probe_host import compiler_folder, scratch_file, scratch_folder
from probe_records import MARK, DeviceEntry, Record, Request, ScriptError, emit

POLL_SECONDS = 0.02
LONGEST_WAIT = 120  # seconds for which devices that are ready wait for one that is not
STOP_SECONDS = 10  # for a neighbour to check its last products
OUTPUT_CHARACTERS = 20_000  # After a crash, the dump of the threads follows the words that tell its cause.
ERROR_CHARACTERS = 3000
IMPORTING, IMPORTED = b"importing", b"imported"
COMPILING, COMPILED = b"compiling", b"compiled"  # The record so far follows the first.


class Link:
    """A worker's end of the socket. If the supervisor is gone, report fails and the other two return at once."""

    def __init__(self) -> None:
        self.descriptor = sys.stdin.fileno()

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        """Mark the time in which this process has touched no device, so that its death is the image's fault."""
        os.write(self.descriptor, IMPORTING)
        yield
        os.write(self.descriptor, IMPORTED)

    @contextlib.contextmanager
    def compiling(self, record: Record) -> Iterator[None]:
        """Mark the time in which this process has passed its tests, so that its death is the compiler's fault."""
        os.write(self.descriptor, COMPILING + json.dumps(record).encode())
        yield
        os.write(self.descriptor, COMPILED)

    def report(self, record: Record) -> None:
        """Send the record as far as it has come."""
        os.write(self.descriptor, json.dumps(record).encode())

    def wait(self) -> None:
        """Wait for the supervisor's message. It is read, since ending with it unread would reset the socket."""
        os.read(self.descriptor, 1)

    def was_told(self) -> bool:
        """Tell whether the supervisor's message has come."""
        return bool(select.select([self.descriptor], [], [], 0)[0])


def _with_first_errors(text: str, output: str) -> str:
    """Shorten torch.compile's error, and add the compiler's first ones. Those are far down in it, or with Triton only printed."""
    rest = f"{text[ERROR_CHARACTERS:]}\n{output}".splitlines()
    errors = [line[:500] for line in rest if re.search(r"error\b|\bfatal\b|cannot find", line, re.IGNORECASE)]
    return "\n".join([text[:ERROR_CHARACTERS], *errors[:5]])


class Worker:
    """A child whose output goes to a file, so that neither a flood nor a stuck process can block the others."""

    def __init__(self, argv: list[str], env: dict[str, str], timeout: float) -> None:
        self.log = scratch_file()
        self.timeout, self.deadline = timeout, time.monotonic() + timeout
        self.progress: Record = {}
        self.ready_at: float | None = None
        self.is_importing = self.is_compiling = False
        self.told = False
        self.link, other_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.link.setblocking(False)
        environment = {**os.environ, "PYTHONNOUSERSITE": "1", "PYTHONFAULTHANDLER": "1", **env}
        with other_end:
            self.process = subprocess.Popen(
                argv,
                env=environment,
                stdin=other_end.fileno(),
                stdout=self.log,
                stderr=self.log,
                start_new_session=True,
            )

    def _receive(self) -> None:
        with contextlib.suppress(OSError):
            while message := self.link.recv(1 << 16):
                if message in (IMPORTING, IMPORTED):
                    self.is_importing = message == IMPORTING
                elif message == COMPILED:
                    self.is_compiling = False
                elif message.startswith(COMPILING):
                    self.is_compiling, self.progress = True, json.loads(message[len(COMPILING) :])
                else:
                    self.progress = json.loads(message)
                    self.ready_at = self.ready_at or time.monotonic()

    def tell(self) -> None:
        """Send the one message. The time that the child has waited for it does not count against its timeout."""
        if self.ready_at is not None:
            self.deadline += time.monotonic() - self.ready_at
        self.told = True
        with contextlib.suppress(OSError):
            self.link.send(b"!")

    def is_waiting(self) -> bool:
        """Tell whether the child is ready, and has not had its message."""
        return self.ready_at is not None and not self.told

    def _how_it_ended(self, status: int | None) -> ScriptError:
        if status is None and self.is_importing:
            return {"code": "probe_failed", "message": f"import torch did not end within {self.timeout:g} s"}
        if status is None:
            return {"code": "device_hung", "message": f"no end after {self.timeout:g} s"}
        end = f"was killed by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
        if self.is_importing:
            return {"code": "torch_broken", "message": f"import torch failed: its process {end}"}
        return {"code": "device_crashed", "message": f"its process {end}"}

    def result(self) -> Record | None:
        """Return the child's last result, with an error if it hung or crashed. None while it runs and has time left."""
        status = self.process.poll()
        self._receive()
        if status is None and (self.is_waiting() or time.monotonic() < self.deadline):
            return None
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)  # and no wait: a process stuck in the driver never ends
        with self.link, self.log:
            self.log.seek(0)
            before, marked, after = self.log.read().decode("utf-8", "replace").rpartition(MARK)
        printed: Record = {}
        with contextlib.suppress(ValueError):
            printed = json.loads(after.partition("\n")[0]) if marked else {}
        record = printed or self.progress
        if self.is_compiling and "error" not in record:
            record["compiled"], record["compile_error"] = False, self._how_it_ended(status)["message"]
        elif "error" not in record and (status != 0 or not printed):
            record["error"] = self._how_it_ended(status)
        output = before if marked else after
        if "compile_error" in record:
            record["compile_error"] = _with_first_errors(record["compile_error"], output)
        if "error" in record:
            record["output"] = output[-OUTPUT_CHARACTERS:]
            error = record["error"]
            if "burn_in" in record and error["code"] != "wrong_result":  # A wrong result's message has its own time.
                error["message"] = f"after {record['burn_in']['seconds']:.1f} s of burn-in: {error['message']}"
        return record


def selection(request: Request, devices: list[DeviceEntry]) -> dict[str, str]:
    """Return the variable that confines a process to these devices, if the backend has one."""
    variable = request.get("variable")
    return {variable: ",".join(device["selector"] for device in devices)} if variable else {}


def _miopen_variables(folder: Path) -> dict[str, str]:
    """Return defaults for ROCm's convolution library, which fails without a writable home and tunes for long."""
    defaults = {"MIOPEN_USER_DB_PATH": str(folder), "MIOPEN_CUSTOM_CACHE_DIR": str(folder), "MIOPEN_FIND_MODE": "FAST"}
    return {name: value for name, value in defaults.items() if name not in os.environ}


class Supervisor:
    """One run of the probe. It takes at most twice the timeout, the burn-in, and STOP_SECONDS."""

    def __init__(self, request: Request, script: str, folder: Path, variables: dict[str, str]) -> None:
        self.request, self.script, self.folder, self.variables = request, script, folder, variables
        self.longest_wait = min(request["timeout"] / 2, LONGEST_WAIT)
        self.devices: dict[str, Worker] = {}
        self.neighbours: dict[str, Worker] = {}

    def _start(self, entry: DeviceEntry, job: str, timeout: float) -> Worker:
        asked = self.request.copy()
        asked.update({"job": job, "device_count": len(self.request["devices"]), "devices": [], "neighbours": []})
        asked["turn_file"] = f"{self.folder}/turn"
        env = {**self.variables, **selection(self.request, [entry])}
        if self.request["backend"] == "rocm":
            env.update(_miopen_variables(Path(tempfile.mkdtemp(dir=self.folder))))
        env.update(entry.get("env") or {})
        return Worker([sys.executable, self.script, json.dumps(asked)], env, timeout)

    def _collect(self) -> None:
        """Wait a moment, and print the results of the workers that have ended. A neighbour's counts only if wrong."""
        time.sleep(POLL_SECONDS)
        for workers in (self.devices, self.neighbours):
            for name, worker in list(workers.items()):
                record = worker.result()
                if record is None:
                    continue
                del workers[name]
                if workers is self.devices or ("error" in record and record["error"]["code"] == "wrong_result"):
                    record["device"] = name
                    emit(record)

    def start_neighbours(self) -> None:
        """Start the neighbours, and wait until each is under load, has ended or has taken too long."""
        for entry in self.request.get("neighbours") or []:
            self.neighbours[entry["device"]] = self._start(entry, "neighbour", math.inf)
        give_up_at = time.monotonic() + self.longest_wait
        while time.monotonic() < give_up_at and not all(worker.is_waiting() for worker in self.neighbours.values()):
            self._collect()

    def test_devices(self) -> None:
        """Test all devices at once. The burn-in starts when all are ready, or when one has waited too long.

        A device that is ready later than that has its whole burn-in all the same.
        """
        timeout = self.request["timeout"] + (self.request.get("burn_in") or 0)
        for entry in self.request["devices"]:
            self.devices[entry["device"]] = self._start(entry, "device", timeout)
        start_by = math.inf
        while self.devices:
            self._collect()
            waiting = [worker for worker in self.devices.values() if worker.is_waiting()]
            if waiting:
                start_by = min(start_by, time.monotonic() + self.longest_wait)
            if len(waiting) == len(self.devices) or time.monotonic() >= start_by:
                start_by = min(start_by, time.monotonic())
                for worker in waiting:
                    worker.tell()

    def stop_neighbours(self) -> None:
        """Let the neighbours that are under load finish their batch, and end the others."""
        for worker in self.neighbours.values():
            seconds = STOP_SECONDS if worker.is_waiting() else 0
            worker.tell()
            worker.deadline = time.monotonic() + seconds
        while self.neighbours:
            self._collect()


def supervise(request: Request, script: str) -> None:
    """Run the script again for each device and each neighbour, and print each result as it comes."""
    with scratch_folder() as folder, contextlib.ExitStack() as stack:
        variables = {} if request.get("level") == "smoke" else stack.enter_context(compiler_folder())
        supervisor = Supervisor(request, script, folder, variables)
        supervisor.start_neighbours()
        supervisor.test_devices()
        supervisor.stop_neighbours()
