"""Fixtures that run the modules in this process, against fake tools. Every result is held against the module's RETURN."""

import contextlib
import functools
import importlib
import json
import os
import platform
import pwd
import shutil
import socket
from unittest import mock

import pytest
import yaml
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.testing import patch_module_args

from plugins.module_utils._launcher import tether
from plugins.module_utils._monitoring import own_health
from plugins.module_utils._node import image_folders, launcher, survey, verify
from plugins.module_utils._node import state as node_state
from plugins.module_utils._registry import certificates, service, serving
from plugins.module_utils._system import archive, fileio, process
from plugins.module_utils._system.host import Host
from plugins.plugin_utils import _payload
from unit.fake_world import World

PUBLIC = ("node_info", "image_info", "image_mirror", "image_pull", "image_verify", "image_activate", "registry")
ANSIBLE_KEYS = {"changed", "failed", "msg", "diff", "invocation", "warnings", "exception"}
APP, AMD64 = "docker.io/lab/app", "linux/amd64"
SITE = {"address": "site.test:5000"}
CA = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
OPENSSL, CHOWN = shutil.which("openssl"), shutil.which("chown")


def load(name):
    return importlib.import_module(f"plugins.modules.{name}")


@functools.cache
def documented(name):
    return yaml.safe_load(load(name).RETURN)


def launcher_files(python):
    """The real pytorch-run, but for the places of the node's records."""
    files = _payload.launcher_files(python)
    for real, moved in (("/var/lib/torchyard/state.json", node_state.PATH), ("/run/torchyard-images", image_folders.ROOTS_ANSWERS)):
        files = {path: text.replace(real, str(moved)) for path, text in files.items()}
    return files


@pytest.fixture
def world(tree, monkeypatch):
    """Fake tools, and every path that the modules write moved into the tree."""
    root = tree.root
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(fileio, "exclusive", contextlib.nullcontext)
    monkeypatch.setattr(tether, "tie", lambda *_args: None)  # Its guard would wait for pytest to end.
    monkeypatch.setattr(AnsibleModule, "log", lambda *_args, **_options: None)
    monkeypatch.setattr(node_state, "PATH", root / "var/lib/torchyard/state.json")
    for module in (survey, verify, own_health):
        monkeypatch.setattr(module, "Host", functools.partial(Host, str(root)))
    for module in (launcher, _payload):
        monkeypatch.setattr(module, "LAUNCHER", f"{root}/pytorch-run")
        monkeypatch.setattr(module, "LIBRARY", f"{root}/lib")
    monkeypatch.setattr(launcher, "LINK", f"{root}/bin/pytorch-run")
    for module in (service, serving):
        monkeypatch.setattr(module, "FOLDER", root / "etc/registry")
        monkeypatch.setattr(module, "CERTIFICATES", certificates.Certificates(root / "etc/registry"))
    monkeypatch.setattr(service, "UNITS", root / "etc/units")
    for name, value in (("NERDCTL_TOML", "none"), ("CONTAINERD_ADDRESS", "none"), ("CONTAINERD_HOSTS_DIR", "certs.d")):
        monkeypatch.setenv(name, f"{root}/{value}")
    monkeypatch.delenv("HTTPS_PROXY", raising=False)
    fake = World(tree)
    monkeypatch.setattr(process, "run", fake.run)
    return fake


@pytest.fixture
def run(world, capsys):
    def run(module, /, check=False, **arguments):
        if module == "image_verify":
            arguments["files"] = {"probe.py": ""}
        if module == "image_activate":
            arguments["files"] = launcher_files(launcher.PYTHON_PLACEHOLDER)
        with patch_module_args({**arguments, "_ansible_check_mode": check}), pytest.raises(SystemExit):
            load(module).main()
        result = json.loads(capsys.readouterr().out)
        if module in PUBLIC:
            assert set(result) - ANSIBLE_KEYS <= set(documented(module))
        if "problem" in result:
            assert (result["failed"], result["msg"]) == (True, "{message}. {remedy}".format(**result["problem"]))
        return result

    return run


def failure(result):
    return result["problem"]["code"]


def files_in(tree):
    return {path: path.read_bytes() for path in tree.root.rglob("*") if path.is_file() and path.name != "world.json"}


def pull_app(run, world, content=""):
    wanted = world.publish(APP, content=content)[AMD64]
    return run("image_pull", name="lab/app:1", digest=wanted)


def activate_untried(run, name):
    """Activate an image for a test that runs the launcher in its own process, so that the installed one need not be compiled or tried."""
    with mock.patch.object(archive, "_compile"), mock.patch.object(launcher, "failure_of", return_value=None):
        return run("image_activate", name=name)


def free_ports():
    with socket.socket() as one, socket.socket() as two:
        one.bind(("127.0.0.1", 0))
        two.bind(("127.0.0.1", 0))
        return {"port": one.getsockname()[1], "push_port": two.getsockname()[1]}


@pytest.fixture
def registry_host(world, tree, monkeypatch):
    """A host with the real openssl, whose systemd only enables units. Returns the module's arguments for it."""
    for path in (OPENSSL, CHOWN):
        (tree.root / "bin" / os.path.basename(path)).symlink_to(path)
    tree.tool("docker-registry", "--version", "registry github.com/docker/distribution 2.8.2")
    tree.tool("userdel", "*")
    wants = tree.write("etc/units/multi-user.target.wants/.keep").parent
    tree.write("bin/systemctl", f'#!/bin/sh\n[ "$1" != enable ] || /bin/ln -sf "../$2.service" {wants}/\n', 0o755)
    monkeypatch.setattr(service, "SYSTEMD_MARK", str(tree.root))
    monkeypatch.setattr(service, "answers", lambda _port: True)
    monkeypatch.setattr(pwd, "getpwnam", lambda name: pwd.struct_passwd((name, "x", 901, 902, "", "/", "/sbin/nologin")))
    return {"address": "head.test", "storage": f"{tree.root}/storage/", **free_ports()}
