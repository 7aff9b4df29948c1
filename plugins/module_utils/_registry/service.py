"""Our registry's two systemd units: a read-only listener for nodes, and one on loopback for the admin's pushes."""

from __future__ import annotations

import http.client
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from .._problems import Failure
from .._system import fileio, process
from .._system.diagnosis import last_words
from .._types import Endpoint
from .certificates import Certificates
from .login import Login

FOLDER = Path("/etc/torchyard/registry")
UNITS = Path("/etc/systemd/system")
SYSTEMD_MARK = "/run/systemd/system"  # exists if the host was booted with systemd
USER = "torchyard-registry"
READER, WRITER = "torchyard-registry", "torchyard-registry-push"
CERTIFICATES = Certificates(FOLDER)
START_SECONDS = 20
# Distribution would keep what a broken copy has left for a week.
UPLOAD_PURGING = {"enabled": True, "age": "24h", "interval": "1h", "dryrun": False}

Mounts = list[tuple[str, str, bool]]  # source, target, read-only


class _Switch(TypedDict):
    enabled: bool


class _Storage(TypedDict, total=False):
    filesystem: dict[str, str]
    delete: _Switch
    maintenance: dict[str, Mapping[str, object]]


class _Tls(TypedDict, total=False):
    certificate: str
    key: str
    clientcas: list[str]


class _Http(TypedDict):
    addr: str
    tls: _Tls


class _Auth(TypedDict, total=False):
    auth: dict[str, dict[str, str]]


class Config(_Auth):
    """Distribution's configuration file, as far as we use it."""

    version: str
    log: dict[str, str]
    storage: _Storage
    http: _Http


@dataclass(frozen=True)
class Listener:
    """What a unit's configuration says."""

    port: int
    storage: str
    anonymous: bool  # whether it asks for no login


def writer_endpoint(push_port: int) -> Endpoint:
    """Return how root on the registry's host reaches it for pushes."""
    return {"address": f"127.0.0.1:{push_port}", "cert_dir": str(CERTIFICATES.client_folder)}


def login() -> Login:
    return Login(FOLDER)


def config_path(unit: str) -> Path:
    return FOLDER / f"{unit}.json"


def unit_path(unit: str) -> Path:
    return UNITS / f"{unit}.service"


def config(port: int, storage: str, writable: bool, anonymous: bool) -> Config:
    """Return a listener's configuration. It has no cache, so that the two always agree on what the storage holds."""
    tls: _Tls = {"certificate": str(FOLDER / "server.crt"), "key": str(FOLDER / "server.key")}
    store: _Storage = {"filesystem": {"rootdirectory": storage}}
    if writable:
        tls["clientcas"] = [str(FOLDER / "ca.crt")]
        store["delete"] = {"enabled": True}
        store["maintenance"] = {"uploadpurging": UPLOAD_PURGING}
    else:
        store["maintenance"] = {"readonly": {"enabled": True}, "uploadpurging": {"enabled": False}}
    address = f"127.0.0.1:{port}" if writable else f":{port}"
    result: Config = {"version": "0.1", "log": {"level": "warn"}, "storage": store, "http": {"addr": address, "tls": tls}}
    if not writable and not anonymous:
        result["auth"] = {"htpasswd": {"realm": "Torchyard", "path": str(login().htpasswd)}}
    return result


def configured(unit: str) -> Listener | None:
    """Read a unit's port and storage from its configuration. None if this host has no such unit."""
    path = config_path(unit)
    if not path.exists():
        return None
    stored: Config = fileio.read_json(path)
    try:
        port = int(stored["http"]["addr"].rpartition(":")[2])
        return Listener(port, stored["storage"]["filesystem"]["rootdirectory"], "auth" not in stored)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise Failure("bad_file", f"{path} names no port or no storage", "Set the registry up again.") from error


def mounts(storage: str, writable: bool) -> Mounts:
    """Return the folders that the registry's program needs."""
    data = f"{storage}/docker/registry"
    return [(str(FOLDER), str(FOLDER), True), (data, data, not writable)]


def run(doing: str, *argv: str) -> str:
    """Run a command that administers the registry's host, or fail."""
    return process.run(argv, 120).require(doing, "registry_failed")


def answers(port: int) -> bool:
    """Tell whether our registry listens on this port, and lets us in."""
    context = ssl.create_default_context(cafile=CERTIFICATES.ca)
    context.load_cert_chain(CERTIFICATES.client_folder / "client.cert", CERTIFICATES.client_folder / "client.key")
    link = http.client.HTTPSConnection("127.0.0.1", port, timeout=5, context=context)
    auth = login().auth()
    try:
        link.request("GET", "/v2/", headers={"Authorization": f"Basic {auth}"} if auth else {})
        return link.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        link.close()


def is_running(unit: str) -> bool:
    listener = configured(unit)
    try:
        return listener is not None and answers(listener.port)
    except FileNotFoundError:  # The certificates are gone.
        return False


def start(unit: str, port: int) -> None:
    """Enable and restart a unit, and wait until it answers."""
    run("Reloading systemd", "systemctl", "daemon-reload")
    run(f"Enabling {unit}", "systemctl", "enable", unit)
    run(f"Starting {unit}", "systemctl", "restart", unit)
    deadline = time.monotonic() + START_SECONDS
    while not answers(port):
        if time.monotonic() > deadline:
            journal = process.run(["journalctl", "--unit", unit, "--lines=6", "--output=cat"], 30).stdout
            raise Failure("registry_failed", f"{unit} does not answer on port {port}: {last_words(journal)}")
        time.sleep(0.1)
