"""The module registry: sets up our registry's user, program, certificates, storage and units, or has them removed."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import re
from pathlib import Path
from typing import TypedDict

from .._problems import Failure
from .._system import fileio, os_packages, process
from .._system.masking import quoted
from .._system.reference import HOST, parse_reference
from .._types import Cleanup, Problem
from . import cleanup, firewall, login, ownership, ports, program, service
from .service import CERTIFICATES, FOLDER, READER, USER, WRITER


class RegistryParams(program.ImageParams):
    state: str
    address: str | None
    port: int
    push_port: int
    storage: str
    remove_data: bool
    open_firewall: bool
    anonymous: bool
    login_key: str | None


class _ForTheAction(TypedDict, total=False):
    sealed_login: str  # if there is a login_key


class ReaderEndpoint(_ForTheAction):
    """How nodes reach the registry."""

    address: str
    ca_cert: str | None  # None in check mode, while the certificates are still to be made


class Summary(TypedDict, total=False):
    """One side of the diff."""

    state: str
    port: int
    push_port: int
    storage: str
    anonymous: bool
    written: list[str]
    removed: list[str]


class Diff(TypedDict):
    before: Summary
    after: Summary


class Served(TypedDict):
    changed: bool
    ready: bool
    registry: ReaderEndpoint
    problems: list[Problem]
    diff: Diff


class Removed(Cleanup):
    diff: Diff


def _summary() -> Summary:
    """Describe the registry that this host has now."""
    with contextlib.suppress(Failure):  # A damaged configuration is about to be replaced or removed.
        reader, writer = service.configured(READER), service.configured(WRITER)
        if reader and writer:
            return {
                "state": "present",
                "port": reader.port,
                "push_port": writer.port,
                "storage": writer.storage,
                "anonymous": reader.anonymous,
            }
    return {"state": "absent"}


def _storage_path(text: str) -> str:
    """Check the option storage, and return it without a final slash."""
    if not re.fullmatch(r"/[^\x00-\x1f]+", text):
        raise Failure("bad_setting", f"storage is {text!r}, but must be an absolute path", "Correct the option.")
    return text.rstrip("/")


def _host_name(address: str | None) -> str:
    """Check the option address, and return it in the form that a port can follow."""
    name = address or "localhost"
    if name.count(":") > 1 and not name.startswith("["):
        name = f"[{name}]"
    if not re.fullmatch(HOST, name) or re.search(r":[0-9]+$", name):
        raise Failure("bad_setting", f"address is {quoted(address)}", "Give a host name or address, without a port.")
    return name


def _require_fit_host(port: int, push_port: int) -> None:
    if port == push_port or not all(1024 <= each <= 65535 for each in (port, push_port)):
        remedy = "Give two different ports, from 1024 to 65535."
        raise Failure("bad_setting", f"port is {port} and push_port is {push_port}", remedy)
    if not os.path.isdir(service.SYSTEMD_MARK):
        remedy = "Put a host with systemd in the group pytorch_registry_server, or name the site's registry in pytorch_registry."
        raise Failure("registry_failed", "The registry host does not run systemd", remedy)
    if os.geteuid() != 0:
        raise Failure("registry_failed", "Running the registry needs root", "Allow become on the registry host.")


def _require_free_ports(port: int, push_port: int, name: str, check: bool) -> None:
    """A unit of ours that has lost its configuration still holds its port, and is stopped first."""
    orphans = ports.orphans()
    if orphans and check:
        return
    for unit in orphans:
        service.run(f"Stopping {unit}", "systemctl", "stop", unit)
    ports.require_free(port, push_port, name)


def _ensure_user(check: bool) -> pwd.struct_passwd | None:
    """Return the registry's user, who is created if need be. None in check mode, if that is still to be done."""
    try:
        return pwd.getpwnam(USER)
    except KeyError:
        if check:
            return None
    options = ["--system", "--user-group", "--no-create-home", "--shell", "/sbin/nologin"]
    service.run("Creating the registry's user", "useradd", *options, USER)
    return pwd.getpwnam(USER)


def _stamp_path(unit: str) -> Path:
    """Return the file that says with which configuration and certificate a unit was last started."""
    return FOLDER / f"{unit}.started"


def _ensure_storage(storage: str, user: pwd.struct_passwd, check: bool) -> bool:
    """Give the registry its folder. Only Distribution's subtree changes hands, so storage may hold other things."""
    data = ownership.data_folder(storage)
    if data.is_dir() and data.stat().st_uid == user.pw_uid:
        return ownership.mark(storage, check)
    if not check:
        fileio.make_folder(data, 0o750)
        ownership.mark(storage, check)
        service.run("Giving the registry its storage", "chown", "-R", f"{user.pw_uid}:{user.pw_gid}", f"{data}/")
        for unit in (READER, WRITER):  # One that is running still has the folder that was removed, and must restart.
            _stamp_path(unit).unlink(missing_ok=True)
    return True


def _quoted(key: str, value: str | list[str]) -> str:
    """Return a setting's value as systemd reads it."""
    if isinstance(value, str):
        return value
    text = " ".join(json.dumps(word, ensure_ascii=False) for word in value).replace("%", "%%")
    return text.replace("$", "$$") if key.startswith("Exec") else text


def unit_text(description: str, settings: program.UnitSettings, storage: str) -> str:
    lines = [
        "# Written by Torchyard.",
        "[Unit]",
        f"Description={description}",
        "After=network.target containerd.service docker.service",
        f"RequiresMountsFor={_quoted('RequiresMountsFor', [storage])}",
        "",
        "[Service]",
        *(f"{key}={_quoted(key, value)}" for key, value in settings.items() if value),
        "Restart=on-failure",
        "RestartSec=3",
        "",
        "[Install]",
        "WantedBy=multi-user.target",
    ]
    return "\n".join(lines) + "\n"


def unit_files(unit: str, port: int, storage: str, found: program.Program, user: pwd.struct_passwd, anonymous: bool) -> dict[Path, str]:
    """Return path -> text of a listener's configuration and of its unit."""
    writable, config_path = unit == WRITER, service.config_path(unit)
    settings = found.unit_settings(unit, str(config_path), service.mounts(storage, writable), user)
    description = f"Torchyard's registry ({'for pushes' if writable else 'read-only'})"
    return {
        config_path: fileio.json_text(service.config(port, storage, writable, anonymous)),
        service.unit_path(unit): unit_text(description, settings, storage),
    }


def _ensure_unit(unit: str, port: int, files: dict[Path, str], check: bool) -> bool:
    """Write a unit's files, and restart it unless it runs with them already. Return whether anything was needed."""
    written = [path for path, text in files.items() if fileio.write(path, text, check=check)]
    # The stamp follows the restart, so a run that was interrupted before it is made up for.
    stamp = fileio.fingerprint("".join([*files.values(), (FOLDER / "server.crt").read_text()]))
    is_current = not written and not fileio.write(_stamp_path(unit), stamp, check=True)
    is_enabled = (service.UNITS / f"multi-user.target.wants/{unit}.service").is_symlink()
    if is_current and is_enabled and service.answers(port):
        return False
    if not check:
        service.start(unit, port)
        fileio.write(_stamp_path(unit), stamp)
    return True


def _converge(params: RegistryParams, name: str, storage: str, check: bool) -> tuple[list[str], str | None]:
    """Bring each part up to date. Return the parts that needed it, and the CA's certificate.

    Check mode stops at the first part that the later ones depend on, and then knows no certificate.
    """
    user, found = _ensure_user(check), program.find(params["image"])
    if not user:
        return ["everything"], None
    parts = []
    if not found:
        parts.append("program")
        if check:
            return parts, None
        found = program.install(params)
    if not check and not process.which("openssl"):
        os_packages.install("openssl")
    if CERTIFICATES.ensure(name, user.pw_gid, check):
        parts.append("certificates")
        if check:
            return parts, None
    if service.login().ensure(user.pw_gid, params["anonymous"], check):
        parts.append("login")
    if _ensure_storage(storage, user, check):
        parts.append("storage")
    for unit, port in ((READER, params["port"]), (WRITER, params["push_port"])):
        if _ensure_unit(unit, port, unit_files(unit, port, storage, found, user, params["anonymous"]), check):
            parts.append(f"{unit}.service")
    return parts, CERTIFICATES.ca.read_text()


def serve(params: RegistryParams, check: bool) -> Served:
    """Do the work of the module registry for state=present."""
    name, storage = _host_name(params["address"]), _storage_path(params["storage"])
    parse_reference(params["image"])
    _require_fit_host(params["port"], params["push_port"])
    ownership.require_ours_or_empty(storage)
    _require_free_ports(params["port"], params["push_port"], name, check)
    before = _summary()
    try:
        parts, ca_cert = _converge(params, name, storage, check)
    except Failure:
        ports.require_unshadowed(params["port"], params["push_port"], name)
        raise
    is_ready, closed_zone = not (check and parts), firewall.closed_zone(name, params["port"])
    problems = [firewall.warning(closed_zone, params["port"])] if closed_zone and not params["open_firewall"] else []
    if closed_zone and params["open_firewall"]:
        parts.append(f"port {params['port']} in firewalld")
        if not check:
            firewall.open_port(closed_zone, params["port"])
    after: Summary = {"state": "present", "port": params["port"], "push_port": params["push_port"], "storage": storage}
    after["anonymous"] = params["anonymous"]
    if parts:
        after["written"] = parts
    endpoint: ReaderEndpoint = {"address": f"{name}:{params['port']}", "ca_cert": ca_cert}
    auth = service.login().auth()
    if auth and params["login_key"]:
        endpoint["sealed_login"] = login.seal(auth, params["login_key"])
    return {
        "changed": bool(parts),
        "ready": is_ready,
        "problems": problems,
        "registry": endpoint,
        "diff": {"before": before, "after": after},
    }


def remove(params: RegistryParams, check: bool) -> Removed:
    """Do the work of the module registry for state=absent."""
    before = _summary()
    storage = _storage_path(params["storage"])
    result = cleanup.uninstall(storage, params["image"], ownership.mirrored(storage) if params["remove_data"] else None, check)
    after: Summary = {"state": "absent"}
    if result["removed"]:
        after["removed"] = result["removed"]
    return {**result, "diff": {"before": before, "after": after}}
