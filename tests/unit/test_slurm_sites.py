"""Slurm as sites install it: off PATH, with its own configuration, and with its own order of GPUs."""

import socket
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import hardware

from plugins.module_utils._node import slurm, slurm_daemon
from plugins.module_utils._system import process
from plugins.module_utils._system.host import Host
from plugins.module_utils._vendors.base import new_unit
from unit.builders import deployment, facts

PREFIX = "/opt/slurm/24.05"
SAYS_ITS_CONFIG = '#!/bin/sh\necho "${SLURM_CONF:-default}"\n'


@pytest.fixture
def host(tree, monkeypatch):
    monkeypatch.delenv("SLURM_CONF", raising=False)
    tree.write("bin/env", '#!/bin/sh\nexec /usr/bin/env "$@"\n', 0o755)
    return Host(str(tree.root))


def start_slurmd(tree, arguments=(), environment=(), program=f"{PREFIX}/sbin/slurmd", uids="0\t0\t0\t0", root=""):
    tree.write(f"{PREFIX}/sbin/slurmd")
    tree.write("/proc/77/comm", "slurmd\n")
    tree.write("/proc/77/status", f"Name:\tslurmd\nUid:\t{uids}\n")
    tree.write("/proc/77/cmdline", "".join(f"{each}\0" for each in ("slurmd", *arguments)))
    tree.write("/proc/77/environ", "".join(f"{each}\0" for each in ("LANG=C", *environment)))
    (tree.root / "proc/77/exe").symlink_to(program)
    (tree.root / "proc/77/root").symlink_to(tree.root / root)


def show_gpus(tree, used):
    text = f"NodeName=n1 CPUAlloc=4 Gres=gpu:4 GresUsed={used} Partitions=all"
    tree.write(f"{PREFIX}/bin/scontrol", f'#!/bin/sh\n[ "$2" = aliases ] && echo n1 || echo "{text}"\n', 0o755)


@pytest.mark.parametrize(
    ("arguments", "environment", "expected"),
    [
        (["-D", "-s"], [], "default"),
        (["-D"], ["SLURM_CONF=/site/a.conf"], "/site/a.conf"),
        (["-f", "/site/b.conf"], ["SLURM_CONF=/site/a.conf"], "/site/b.conf"),
        (["-Df/site/b.conf"], [], "/site/b.conf"),
        (["--conf", "Feature=fast", "-L/var/log/f"], [], "default"),
        (["--conf-server=head:6817"], ["SLURM_CONF=/site/a.conf"], slurm_daemon.FETCHED_CONFIG),
        (["--conf-server", "head"], [], slurm_daemon.FETCHED_CONFIG),
        (["-f", "/site/gone.conf"], [], "default"),
        (["-f", "site/a.conf"], [], "default"),
    ],
)
def test_commands_off_path_run_with_slurmds_configuration(tree, host, arguments, environment, expected):
    for path in ("/site/a.conf", "/site/b.conf", slurm_daemon.FETCHED_CONFIG):
        tree.write(path)
    start_slurmd(tree, arguments, environment)
    tree.write(f"{PREFIX}/bin/sinfo", SAYS_ITS_CONFIG, 0o755)
    assert slurm.tool(host, "sinfo").stdout.strip() == expected
    assert slurm.tool(host, "sacct") is None


def test_our_own_path_and_configuration_come_first(tree, host, monkeypatch):
    start_slurmd(tree, ["-f", "/site/a.conf"], program=f"{PREFIX}/sbin/slurmd (deleted)")
    tree.write("/site/a.conf")
    tree.write(f"{PREFIX}/bin/sinfo", "#!/bin/sh\necho beside\n", 0o755)
    assert slurm.tool(host, "sinfo").stdout == "beside\n"
    tree.write("bin/sinfo", SAYS_ITS_CONFIG, 0o755)
    assert slurm.tool(host, "sinfo").stdout == "/site/a.conf\n"
    monkeypatch.setenv("SLURM_CONF", "/mine")
    assert slurm.tool(host, "sinfo").stdout == "/mine\n"


@pytest.mark.parametrize(
    "difference",
    [{"uids": "1000\t1000\t1000\t1000"}, {"uids": "1000\t0\t0\t0"}, {"program": f"{PREFIX}/sbin/other"}, {"root": "container"}],
)
def test_nothing_is_taken_from_a_process_that_only_has_the_name(tree, host, difference):
    start_slurmd(tree, ["-f", "/site/a.conf"], **difference)
    for path in ("/site/a.conf", f"/container{PREFIX}/sbin/slurmd"):
        tree.write(path)
    tree.write(f"{PREFIX}/bin/sinfo", SAYS_ITS_CONFIG, 0o755)
    assert slurm.tool(host, "sinfo") is None
    tree.write("bin/sinfo", SAYS_ITS_CONFIG, 0o755)
    assert slurm.tool(host, "sinfo").stdout == "default\n"


def test_sruns_command_works_as_it_stands(tree, host, monkeypatch):
    start_slurmd(tree, environment=["SLURM_CONF=/site/a.conf"])
    tree.write("/site/a.conf")
    show_gpus(tree, "gpu:0")
    tree.write(f"{PREFIX}/bin/srun", '#!/bin/sh\necho "$SLURM_CONF" "$@"\n', 0o755)
    monkeypatch.setattr(slurm, "Host", lambda: host)
    argv = slurm.srun(60, slurm.Job(5, ["--account=a"]))
    words = subprocess.check_output(argv, env={"PATH": process.search_path()}, text=True).split()
    assert (words[0], words[-4:]) == ("/site/a.conf", ["--nodelist=n1", "--partition=all", "--gres=gpu:4", "--account=a"])


@pytest.mark.parametrize(
    ("minors", "ignored", "used", "busy"),
    [
        ([0, 1, 2, 3], [], "gpu:0", []),
        ([0, 1, 2, 3], [], "gpu:1(IDX:1)", [1]),
        ([2, 3, 0, 1], [], "gpu:1(IDX:1)", [1, 3]),
        ([0, 1, 3, 2], [], "gpu:2(IDX:0-1)", [0, 1]),
        ([2, 3, 0, 1], [0], "gpu:1(IDX:0)", [2]),
    ],
)
def test_both_cards_that_a_number_may_mean_are_left_alone(tree, host, minors, ignored, used, busy):
    hardware.nvidia(tree, count=4, hook=True)
    listing = hardware.nvidia_xml(range(4))
    for card, minor in enumerate(minors):
        listing = listing.replace(f"{hardware.uuid(card)}</uuid><minor_number>{card}", f"{hardware.uuid(card)}</uuid><minor_number>{minor}")
    tree.tool("nvidia-smi", "-q -x", listing)
    spec = deployment(facts(tree))["spec"]
    spec["units"] = [unit for unit in spec["units"] if unit["number"] not in ignored]
    start_slurmd(tree)
    show_gpus(tree, used)
    assert slurm.allocated(host, spec) == {f"cuda:{card}": "a Slurm job" for card in busy}


@given(st.permutations(range(8)), st.sampled_from([("/dev/nvidia", 0), ("/dev/dri/renderD", 129)]))
def test_a_card_may_have_its_place_in_either_order_and_no_other(places, files):
    stem, first = files
    units = [{**new_unit(f"cuda:{n}"), "number": n, "gate": f"{stem}{first + place}"} for n, place in enumerate(places)]
    assert slurm.possible_numbers(units) == {f"cuda:{n}": {n, place} for n, place in enumerate(places)}


@given(st.lists(st.sampled_from(["-D", "-vv", "--systemd", "-Nf1", "-L/f"])), st.text(min_size=1).map("/{}".format), st.booleans())
def test_the_flag_is_found_among_any_others(others, path, joined):
    flag = [f"-f{path}"] if joined else ["-f", path]
    assert slurm_daemon.named_config([*others, *flag, *others], ["SLURM_CONF=/other"]) == path
    assert slurm_daemon.named_config(others, []) is None


def know_nodes(tree, hosts):
    """Give scontrol these nodes, name -> host. Like the real one, it has no alias for a dynamic node."""
    lines = {name: f"NodeName={name} CPUAlloc=0 NodeAddr=10.0.0.1 NodeHostName={host} Version=24.05" for name, host in hosts.items()}
    cases = "".join(f'"--details show node {name}") echo "{line}" ;;\n' for name, line in lines.items())
    everything = "\n".join(lines.values())
    others = f'"show aliases") ;;\n*oneliner*) echo "{everything}" ;;\n*) echo "Node $4 not found"; exit 1 ;;'
    tree.write(f"{PREFIX}/bin/scontrol", f'#!/bin/sh\ncase "$*" in\n{cases}{others}\nesac\n', 0o755)


@pytest.mark.parametrize(
    ("arguments", "hosts", "expected"),
    [
        (["-D"], {"n1": "n1", "n10": "n10"}, "n1"),
        (["-Z"], {"n10.site": "n10", "n1.site": "n1"}, "n1.site"),
        (["-F"], {"future1": "n10", "future2": "n1"}, "future2"),
        (["-Z", "-N", "gpu7"], {"n1": "elsewhere", "gpu6": "n1", "gpu7": "n1"}, "gpu7"),
        (["-DZNgpu7", "--conf", "Feature=-Nice"], {"gpu7": "n1"}, "gpu7"),
        (["-Z"], {"n10": "n10"}, ""),
    ],
)
def test_a_dynamic_node_is_found_under_slurms_name_for_it(tree, host, monkeypatch, arguments, hosts, expected):
    monkeypatch.setattr(socket, "gethostname", lambda: "n1.site")
    start_slurmd(tree, arguments)
    know_nodes(tree, hosts)
    answer = slurm.show_node(host)
    assert (slurm.parse_node(answer.stdout).name, "not found" in answer.output) == (expected, not expected)
