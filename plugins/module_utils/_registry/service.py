"""Runs the registry under systemd: a read-only listener for nodes, and one on loopback for the admin's pushes."""

from __future__ import annotations

import http.client
import json
import os
import pwd
import socket
import ssl
import time
from pathlib import Path

from .._problems import Failure
from .._system import fileio, os_packages, process
from .._system.diagnosis import last_words
from .._system.numbers import Record
from . import program
from .certificates import Certificates

FOLDER = Path("/etc/torchyard/registry")
UNITS = Path("/etc/systemd/system")
USER = "torchyard-registry"
READER, WRITER = "torchyard-registry", "torchyard-registry-push"
CERTIFICATES = Certificates(FOLDER)


def writer_endpoint(push_port: int) -> Record:
    return {"address": f"127.0.0.1:{push_port}", "cert_dir": str(CERTIFICATES.client_folder)}


def config_path(unit: str) -> Path:
    return FOLDER / f"{unit}.json"


def mounts(storage: str, writable: bool) -> program.Mounts:
    data = f"{storage}/docker/registry"
    return [(str(FOLDER), str(FOLDER), True), (data, data, not writable)]


def do(doing: str, *argv: str) -> str:
    return process.run(argv, 120).require(doing, "registry_failed")


def _user(check: bool) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(USER)
    except KeyError:
        if check:
            return None
    do("Creating the registry's user", "useradd", "--system", "--user-group", "--no-create-home", "--shell", "/sbin/nologin", USER)
    return pwd.getpwnam(USER)


def _own_storage(data: Path, user: pwd.struct_passwd, check: bool) -> bool:
    """Only the subtree that Distribution uses changes hands, so the storage path may hold other things."""
    if data.is_dir() and data.stat().st_uid == user.pw_uid:
        return False
    if not check:
        fileio.make_folder(data, 0o750)
        do("Giving the registry its storage", "chown", "-R", f"{user.pw_uid}:{user.pw_gid}", f"{data}/")
    return True


def config(listen: str, storage: str, writable: bool) -> Record:
    """No cache is configured, so that the two listeners always agree on what the storage holds."""
    tls: Record = {"certificate": str(FOLDER / "server.crt"), "key": str(FOLDER / "server.key")}
    access = (
        {"delete": {"enabled": True}} if writable else {"maintenance": {"readonly": {"enabled": True}, "uploadpurging": {"enabled": False}}}
    )
    return {
        "version": "0.1",
        "log": {"level": "warn"},
        "storage": {"filesystem": {"rootdirectory": storage}, **access},
        "http": {"addr": listen, "tls": {**tls, "clientcas": [str(FOLDER / "ca.crt")]} if writable else tls},
    }


def unit_text(description: str, settings: Record, storage: str) -> str:
    def words(key: str, value: str | list[str]) -> str:
        if isinstance(value, str):
            return value
        text = " ".join(json.dumps(word, ensure_ascii=False) for word in value).replace("%", "%%")
        return text.replace("$", "$$") if key.startswith("Exec") else text

    service = "".join(f"{key}={words(key, value)}\n" for key, value in settings.items() if value)
    return (
        f"# Written by Torchyard.\n[Unit]\nDescription={description}\nAfter=network.target containerd.service docker.service\n"
        f"RequiresMountsFor={words('', [storage])}\n\n[Service]\n{service}Restart=on-failure\nRestartSec=3\n\n"
        "[Install]\nWantedBy=multi-user.target\n"
    )


def _answers(port: int) -> bool:
    context = ssl.create_default_context(cafile=CERTIFICATES.ca)
    context.load_cert_chain(CERTIFICATES.client_folder / "client.cert", CERTIFICATES.client_folder / "client.key")
    link = http.client.HTTPSConnection("127.0.0.1", port, timeout=5, context=context)
    try:
        link.request("GET", "/v2/")
        return link.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        link.close()


def _require_free(port: int, setting: str) -> None:
    """Checked before anything changes, so that a bad port does not take down a registry that works."""
    if any(f':{port}"' in path.read_text() for path in FOLDER.glob("*.json")):
        return
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("", port))
        except OSError as error:
            raise Failure(
                "registry_failed", f"Port {port} on the registry host cannot be used: {error.strerror}", f"Change {setting}."
            ) from error


def start(unit: str, port: int) -> None:
    do("Reloading systemd", "systemctl", "daemon-reload")
    do(f"Enabling {unit}", "systemctl", "enable", unit)
    do(f"Starting {unit}", "systemctl", "restart", unit)
    deadline = time.monotonic() + 20
    while not _answers(port):
        if time.monotonic() > deadline:
            journal = process.run(["journalctl", "--unit", unit, "--lines=6", "--output=cat"], 30).stdout
            raise Failure("registry_failed", f"{unit} does not answer on port {port}: {last_words(journal)}")
        time.sleep(0.1)


def _serve(unit: str, port: int, storage: str, found: program.Program, user: pwd.struct_passwd, check: bool) -> bool:
    writable = unit == WRITER
    path = config_path(unit)
    settings = found.service(unit, str(path), mounts(storage, writable), user)
    files = {
        path: fileio.json_text(config(f"127.0.0.1:{port}" if writable else f":{port}", storage, writable)),
        UNITS / f"{unit}.service": unit_text(f"Torchyard's registry ({'for pushes' if writable else 'read-only'})", settings, storage),
    }
    changed = [name for name, text in files.items() if fileio.write(name, text, check=check)]
    # The stamp follows the restart, so a run that was interrupted before it is made up for.
    stamp = FOLDER / f"{unit}.started", fileio.fingerprint("".join([*files.values(), (FOLDER / "server.crt").read_text()]))
    enabled = (UNITS / f"multi-user.target.wants/{unit}.service").is_symlink()
    if not (changed or fileio.write(*stamp, check=True)) and enabled and _answers(port):
        return False
    if not check:
        start(unit, port)
        fileio.write(*stamp)
    return True


def serve(check: bool, name: str, port: int, push_port: int, storage: str, image: str, sources: list[Record]) -> Record:
    if not os.path.isdir("/run/systemd/system"):
        remedy = "Put a host with systemd in the group pytorch_registry_server, or name the site's registry in pytorch_registry."
        raise Failure("registry_failed", "The registry host does not run systemd", remedy)
    if os.geteuid() != 0:
        raise Failure("registry_failed", "Running the registry needs root", "Allow become on the registry host.")
    _require_free(port, "pytorch_registry_port")
    _require_free(push_port, "pytorch_registry_push_port")
    result: Record = {"changed": True, "ready": False, "ca": None}
    user, present = _user(check), program.find(image)
    if not user or (check and not present):
        return result
    found = present or program.install(image, sources)
    if not check and not process.which("openssl"):
        os_packages.install("openssl")
    renewed = CERTIFICATES.ensure(name, user.pw_gid, check)
    if renewed and check:
        return result
    new_storage = _own_storage(Path(storage, "docker/registry"), user, check)
    if new_storage and not check:  # A unit that is running still has the folder that was removed, and must start again.
        for unit in (READER, WRITER):
            (FOLDER / f"{unit}.started").unlink(missing_ok=True)
    changes = [not present, renewed, new_storage]
    changes += [_serve(unit, number, storage, found, user, check) for unit, number in ((READER, port), (WRITER, push_port))]
    return {**result, "changed": any(changes), "ready": not (check and any(changes)), "ca": CERTIFICATES.ca.read_text()}
