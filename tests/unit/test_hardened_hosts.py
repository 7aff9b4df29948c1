"""Hosts as RHEL and hardening guides leave them: an old Python, a short path for sudo, firewalld, and ports that others publish."""

import os
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._node import busy, container, launcher
from plugins.module_utils._registry import firewall, ports
from plugins.module_utils._system import process
from plugins.plugin_utils._ansible import interpreters
from unit.builders import codes
from unit.modules import pull_app

RHEL_8 = "Welcome!\r\nSYSTEM rocky rhel centos fedora\r\nPYTHON 3.6 /usr/libexec/platform-python\r\nPYTHON 3.6 /usr/bin/python3\r\n"
ZONES = """block
  target: %%REJECT%%
  interfaces: 
  ports: 

public (default, active)
  target: default
  interfaces: eth0
  services: dhcpv6-client ssh
  ports: 5001/udp 6817-6819/tcp {opened}
  rich rules: 
\trule family="ipv4" source address="10.0.0.1" reject

trusted (active)
  target: ACCEPT
  interfaces: ib0
"""  # noqa: W291  (as firewall-cmd prints it)


def test_rhel_8_is_told_its_package_and_then_the_newest_python_is_taken():
    found = interpreters.parse_listing("/usr/libexec/platform-python", RHEL_8)
    assert (found.used_is_fit, found.newest) == (False, None)
    assert found.lack()["message"] == "Torchyard needs Python 3.9 or later, and /usr/libexec/platform-python is Python 3.6"
    assert "dnf install python3.11" in found.lack()["remedy"]
    more = "PYTHON 3.9 /usr/bin/python3.9\nPYTHON 3.11 /usr/local/bin/python3\nPYTHON 3.11 /usr/bin/python3.11\n"
    assert interpreters.parse_listing("/usr/bin/python", RHEL_8 + more).newest == "/usr/bin/python3.11"


def test_the_listing_runs_in_a_plain_shell_and_takes_the_path_as_text(tmp_path):
    odd = tmp_path / "$(touch made);python"
    odd.symlink_to(sys.executable)
    printed = subprocess.run(
        ["sh", "-c", interpreters.listing_command(str(odd))], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    found = interpreters.parse_listing(str(odd), printed.stdout)
    assert (found.versions[str(odd)], found.used_is_fit, (tmp_path / "made").exists()) == (sys.version_info[:2], True, False)


@given(st.text())
def test_whatever_a_login_prints_does_not_hide_a_python(noise):
    assert interpreters.parse_listing("/x", f"{noise}\nPYTHON 3.12 /usr/bin/python3.12\n").versions["/usr/bin/python3.12"] == (3, 12)


def test_a_delegated_task_gets_the_python_for_the_delegate_alone():
    variables = {"ansible_delegated_vars": {"head": {"ansible_host": "10.0.0.1"}}}
    expected = {"ansible_host": "10.0.0.1", "ansible_python_interpreter": "/new"}
    assert interpreters.with_python(variables, "head", "/new") == {"ansible_delegated_vars": {"head": expected}}
    assert variables == {"ansible_delegated_vars": {"head": {"ansible_host": "10.0.0.1"}}}


@pytest.mark.parametrize("has_our_folder", [False, True])
def test_sudo_gets_a_link_only_if_its_path_lacks_the_launcher(run, world, tree, has_our_folder):
    folders = f"/sbin:/bin:{tree.root if has_our_folder else '/usr/bin'}"
    tree.tool("sudo", "--version", f"Sudo version 1.9.5p2\nValue to override user's $PATH with: {folders}\n")
    pull_app(run, world)
    assert run("image_activate", name="lab/app:1", check=True)["changed"] and not os.path.lexists(launcher.LINK)
    assert [run("image_activate", name="lab/app:1")["changed"] for _ in range(2)] == [True, False]
    assert os.path.exists(launcher.LINK) == (not has_our_folder)
    run("_node_cleanup", everything=True)
    assert not os.path.lexists(launcher.LINK)


def test_the_probe_is_kept_where_a_job_with_a_private_tmp_sees_it(world):
    with container.scripts_folder({"probe.py": ""}) as folder:
        assert (folder.startswith("/run/"), os.listdir(folder)) == (True, ["probe.py"])
    assert not os.path.exists(folder)


def test_a_port_that_answers_is_taken_although_it_can_be_bound(run, registry_host, monkeypatch, tree):
    monkeypatch.setattr(ports, "_can_bind", lambda address, _port: not address)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        for check in (True, False):
            found = run("registry", check=check, **{**registry_host, "port": port})["problem"]
            assert (found["code"], f"Port {port} " in found["message"]) == ("registry_failed", True)
    free = int(found["remedy"].removeprefix("Set pytorch_registry_port to a free port, such as ").rstrip("."))
    assert (free > port, (tree.root / "etc/registry").exists()) == (True, False)


@given(st.integers(1024, 65535), st.integers(1024, 65535), st.integers(0, 9))
def test_a_zone_admits_the_ports_in_its_ranges(port, low, width):
    _block, public, trusted = firewall.parse_zones(ZONES.format(opened=f"{low}-{low + width}/tcp"))
    assert (public.admits(port), trusted.admits(port)) == (low <= port <= low + width or 6817 <= port <= 6819, True)


def test_a_closed_port_is_named_or_opened_and_only_that_one_is_closed_again(run, registry_host, tree):
    log, port = tree.write("firewall.log"), registry_host["port"]
    zones = tree.write("zones", ZONES.format(opened=""))
    answers = f'--list-all-zones) /bin/cat {zones};; --get-default-zone) echo public;; --state) ;; *) echo "$*" >>{log};;'
    tree.write("bin/firewall-cmd", f"#!/bin/sh\ncase $1 in {answers} esac\n", 0o755)
    host = {**registry_host, "address": "127.0.0.1"}
    (warning,) = run("registry", **host)["problems"]
    assert (warning["code"], f"firewall-cmd --zone=public --add-port={port}/tcp --permanent" in warning["remedy"]) == ("port_closed", True)

    foreseen = run("registry", check=True, open_firewall=True, **host)
    assert (foreseen["changed"], foreseen["ready"], log.read_text()) == (True, True, "")
    assert codes(run("registry", open_firewall=True, **host)["problems"]) == []
    zones.write_text(ZONES.format(opened=f"{port}/tcp"))
    assert not run("registry", open_firewall=True, **host)["changed"]
    assert f"port {port} in firewalld" in run("registry", state="absent", storage=host["storage"])["removed"]
    changes = [f"--zone=public --{change}-port={port}/tcp{kind}" for change in ("add", "remove") for kind in ("", " --permanent")]
    assert log.read_text().splitlines() == changes


def test_a_device_that_only_may_be_busy_is_not_told_to_wait():
    unit = {"device": "cuda:0", "pci_address": None}
    found = [busy.why_left_alone(unit, user) for user in ("a Slurm job", process.UnknownUser.of("nvidia-smi", None))]
    assert [(each["code"], each["severity"], each["category"], "when it is free" in each["remedy"]) for each in found] == [
        ("device_busy", "warning", "setup", True),
        ("usage_unknown", "error", "setup", False),
    ]
