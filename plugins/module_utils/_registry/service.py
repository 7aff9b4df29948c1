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

from .. import _command, _files, _packages
from .._diagnosis import last_words
from .._problems import Failure
from .._records import Record
from . import program
from .certificates import Certificates

FOLDER = Path("/etc/torchyard/registry")
UNITS = Path("/etc/systemd/system")
USER = "torchyard-registry"
READER, WRITER = "torchyard-registry", "torchyard-registry-push"


def _do(doing: str, *argv: str) -> str:
    return _command.run(argv, 120).require(doing, "registry_failed")


def _user(check: bool) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(USER)
    except KeyError:
        if check:
            return None
    _do("Creating the registry's user", "useradd", "--system", "--user-group", "--no-create-home", "--shell", "/sbin/nologin", USER)
    return pwd.getpwnam(USER)


def _own_storage(data: Path, user: pwd.struct_passwd, check: bool) -> bool:
    """Only the subtree that Distribution uses changes hands, so the storage path may hold other things."""
    if data.is_dir() and data.stat().st_uid == user.pw_uid:
        return False
    if not check:
        _files.make_folder(data, 0o750)
        _do("Giving the registry its storage", "chown", "-R", f"{user.pw_uid}:{user.pw_gid}", f"{data}/")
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


def _answers(port: int, certificates: Certificates) -> bool:
    context = ssl.create_default_context(cafile=certificates.ca)
    context.load_cert_chain(certificates.client_folder / "client.cert", certificates.client_folder / "client.key")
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


def _start(unit: str, port: int, certificates: Certificates) -> None:
    _do("Reloading systemd", "systemctl", "daemon-reload")
    _do(f"Enabling {unit}", "systemctl", "enable", unit)
    _do(f"Starting {unit}", "systemctl", "restart", unit)
    deadline = time.monotonic() + 20
    while not _answers(port, certificates):
        if time.monotonic() > deadline:
            journal = _command.run(["journalctl", "--unit", unit, "--lines=6", "--output=cat"], 30).stdout
            raise Failure("registry_failed", f"{unit} does not answer on port {port}: {last_words(journal)}")
        time.sleep(0.1)


def _serve(unit: str, port: int, storage: str, runner: program.Runner, certificates: Certificates, check: bool) -> bool:
    writable = unit == WRITER
    path, data = FOLDER / f"{unit}.json", f"{storage}/docker/registry"
    settings = runner(unit, str(path), [(str(FOLDER), str(FOLDER), True), (data, data, not writable)])
    files = {
        path: _files.json_text(config(f"127.0.0.1:{port}" if writable else f":{port}", storage, writable)),
        UNITS / f"{unit}.service": unit_text(f"Torchyard's registry ({'for pushes' if writable else 'read-only'})", settings, storage),
    }
    changed = any([_files.write(name, text, check=check) for name, text in files.items()])  # noqa: C419 (every file is written)
    # The stamp follows the restart, so a run that was interrupted before it is made up for.
    stamp = FOLDER / f"{unit}.started", _files.fingerprint("".join([*files.values(), (FOLDER / "server.crt").read_text()]))
    enabled = (UNITS / f"multi-user.target.wants/{unit}.service").is_symlink()
    if not (changed or _files.write(*stamp, check=True)) and enabled and _answers(port, certificates):
        return False
    if not check:
        _start(unit, port, certificates)
        _files.write(*stamp)
    return True


def serve(check: bool, name: str, port: int, push_port: int, storage: str, image: Record) -> Record:
    if not os.path.isdir("/run/systemd/system"):
        remedy = "Put a host with systemd in the group pytorch_registry_server, or name the site's registry in pytorch_registry."
        raise Failure("registry_failed", "The registry host does not run systemd", remedy)
    if os.geteuid() != 0:
        raise Failure("registry_failed", "Running the registry needs root", "Allow become on the registry host.")
    _require_free(port, "pytorch_registry_port")
    _require_free(push_port, "pytorch_registry_push_port")
    certificates = Certificates(FOLDER)
    result: Record = {"changed": True, "ready": False, "ca": None, "cert_dir": str(certificates.client_folder)}
    user = _user(check)
    runner, fetched = program.obtain(image, user, check) if user else (None, True)
    if not user or not runner:
        return result
    if not check and not _command.which("openssl"):
        _packages.install("openssl")
    renewed = certificates.ensure(name, user.pw_gid, check)
    if renewed and check:
        return result
    changes = [fetched, renewed, _own_storage(Path(storage, "docker/registry"), user, check)]
    changes += [_serve(unit, number, storage, runner, certificates, check) for unit, number in ((READER, port), (WRITER, push_port))]
    return {**result, "changed": any(changes), "ready": not (check and any(changes)), "ca": certificates.ca.read_text()}
