"""A process that stays on the host while a SIF runs in a job. It protects the image from signals, and runs scontrol for it.

Lightning and submitit requeue their job with scontrol. No image has one, and the host's needs the host's libraries and munge.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import struct
import sys

from .._system import process
from . import image_servers

CREDENTIALS = struct.Struct("iII")  # a socket's peer: process, user and group
SCONTROL_SECONDS = 120


def _answer(connection: socket.socket, scontrol: str) -> None:
    """Run scontrol with the arguments that scontrol.py sends. Anybody can reach an abstract socket, so only our own user is heard."""
    _pid, uid, _gid = CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size))
    if uid != os.getuid():
        return
    connection.settimeout(SCONTROL_SECONDS)
    with connection.makefile("rb") as stream:
        arguments = json.loads(stream.readline())
    outcome = process.run([scontrol, *arguments], SCONTROL_SECONDS)
    stderr = f"scontrol gave no answer within {SCONTROL_SECONDS} s\n" if outcome.rc is None else outcome.stderr
    status = 1 if outcome.rc is None else outcome.rc
    connection.sendall(json.dumps({"status": status, "stdout": outcome.stdout, "stderr": stderr}).encode())


def _serve(listener: socket.socket, scontrol: str, apptainer: int) -> None:
    listener.settimeout(1)
    while image_servers.is_running(apptainer):
        with contextlib.suppress(OSError, ValueError, TypeError):  # no caller for now, or one that has gone
            connection, _address = listener.accept()
            with connection:
                _answer(connection, scontrol)


def _work(apptainer: int, listener: socket.socket, scontrol: str | None) -> None:
    try:
        image_servers.protect(apptainer)
    except OSError as error:
        if os.environ.get("SLURM_PROCID", "0") == "0":
            sys.stderr.write(f"pytorch-run: a signal to this whole job will make the image unreadable. ptrace: {error.strerror}.\n")
            sys.stderr.flush()
    if scontrol:
        process.release_descriptors(kept=[listener.fileno()])
        _serve(listener, scontrol, apptainer)


def start(address: str | None) -> None:
    """Start the helper of the Apptainer that this process is about to become. address is where to offer scontrol, if anywhere."""
    apptainer = os.getpid()
    with socket.socket(socket.AF_UNIX) as listener:
        if address:
            listener.bind(f"\0{address}")
            listener.listen()
        child = os.fork()
        if child:
            os.waitpid(child, 0)
            return
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, image_servers.SIGNALS)
            if os.fork() == 0:  # a grandchild, since Apptainer would never collect a child that it does not know
                _work(apptainer, listener, process.which("scontrol") if address else None)
        finally:
            os._exit(0)
