"""The parts of the probe that need no torch: the host's resources, the supervisor, and NCCL's log."""

import importlib
import json
import os
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab.cache import CHECKOUT

from plugins.module_utils._system import probing, process
from plugins.module_utils._vendors.base import new_spec, new_unit

GIB = 2**30


def shipped(name):
    """Import one of the files that run in the container. They find each other by their bare names."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(CHECKOUT / "roles/pytorch/files")
        return importlib.import_module(name)


host, supervisor, transport, allreduce = map(shipped, ["probe_host", "probe_supervisor", "probe_transport", "allreduce"])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "2000000 100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_threads_respect_quota_and_affinity(tree, monkeypatch, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _pid: set(range(8)))
    for name, text in files.items():
        tree.write(name, text)
    assert host.cpu_threads(str(tree.root)) == expected


V2 = "42 36 0:38 / /cg rw,relatime - cgroup2 cgroup2 rw"
V1 = "40 36 0:36 {} /cg rw,relatime shared:9 - cgroup cgroup rw,memory"


@pytest.mark.parametrize(
    ("mount", "member", "files", "gibibytes"),
    [
        ("", "", {}, 64),
        (V2, "0::/", {"memory.max": "max", "memory.current": GIB}, 64),
        (V2, "0::/", {"memory.max": 8 * GIB, "memory.current": GIB}, 7),
        (V2, "0::/", {"memory.max": 8 * GIB, "memory.high": 2 * GIB, "memory.current": 3 * GIB}, 0),
        (V2, "0::/", {"memory.max": 8 * GIB, "memory.current": 7 * GIB, "memory.stat": f"anon 1\ninactive_file {4 * GIB}"}, 5),
        (V2, "0::/job/step", {"job/memory.max": 4 * GIB, "job/memory.current": 2 * GIB, "job/step/memory.max": 3 * GIB}, 2),
        (V2, "0::/job/step", {"other/memory.max": GIB, "job/step/memory.max": 3 * GIB}, 3),
        (V1.format("/"), "4:memory:/a/b", {"memory.limit_in_bytes": 2**63 - 4096, "a/memory.limit_in_bytes": 6 * GIB}, 6),
        (V1.format("/box"), "4:memory:/box/a", {"a/memory.limit_in_bytes": 6 * GIB, "a/memory.usage_in_bytes": GIB}, 5),
        (V1.format("/box"), "4:memory:/", {"memory.stat": f"hierarchical_memory_limit {2 * GIB}"}, 2),
    ],
)
def test_available_memory_respects_every_cgroup_above_the_process(tree, mount, member, files, gibibytes):
    tree.write("proc/meminfo", f"MemFree: 1 kB\nMemAvailable:   {64 * 2**20} kB")
    tree.write("proc/self/mountinfo", mount)
    tree.write("proc/self/cgroup", f"1:cpu:/elsewhere\n{member}")
    for name, text in files.items():
        tree.write(f"cg/{name}", str(text))
    assert host.available_bytes(tree.root) == gibibytes * GIB


@pytest.mark.parametrize("card", ["/dev/accel/accel3", "/dev/hl3", None])
def test_a_gaudi_card_is_known_by_its_open_file_and_not_by_a_control_file(tmp_path, card):
    for number, target in enumerate(["/dev/accel/accel_controlD0", "/dev/hl_controlD1", card or "/dev/null"]):
        (tmp_path / str(number)).symlink_to(target)
    assert host.open_gaudi_file(str(tmp_path)) == card


# Stands in for a device's process. It notes what it does in the file EVENTS, and SELECTOR says how it behaves.
WORKER = """
import json, os, sys, time
from probe_records import emit
from probe_host import turn
from probe_supervisor import Link

request, behaviour, link = json.loads(sys.argv[1]), os.environ["SELECTOR"], Link()

def note(event):
    with open(os.environ["EVENTS"], "a") as events:
        events.write(f"{behaviour} {event}\\n")

if behaviour == "hangs":
    time.sleep(600)
if behaviour == "imports-for-ever":
    with link.importing():
        time.sleep(600)
if behaviour == "late":
    time.sleep(0.5)
note("ready")
if request["job"] == "neighbour" or request.get("burn_in"):
    link.report({})
    link.wait()
note("told")
if behaviour == "vanishes":
    link.report({"burn_in": {"seconds": 7.0}})
    os._exit(0)
if behaviour.startswith("copies"):
    with turn(request["turn_file"], longest_wait=60):
        note("begins")
        time.sleep(0.3)
        note("ends")
if behaviour == "compiles-for-ever":
    with link.compiling({"checkpoint": True}):
        print("In file included from a.c\\na.c:1:10: fatal error: cuda.h", flush=True)
        time.sleep(600)
if behaviour == "wrong":
    emit({"error": {"code": "wrong_result", "message": "1, not 2"}})
else:
    emit({"env": dict(os.environ)})
"""


@pytest.fixture
def supervise(tmp_path, monkeypatch, capsys):
    """Return the records by device, and the workers' events in their order."""
    (tmp_path / "worker.py").write_text(WORKER)
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT / "roles/pytorch/files"))
    monkeypatch.setenv("EVENTS", str(tmp_path / "events"))

    def supervise(devices, neighbours=(), env=None, **options):
        def entries(names):
            return [{"device": name, "selector": name, "env": env} for name in names]

        request = {"backend": "cpu", "timeout": 60, "variable": "SELECTOR", "devices": entries(devices), **options}
        supervisor.supervise({**request, "neighbours": entries(neighbours)}, str(tmp_path / "worker.py"))
        records = {record["device"]: record for record in probing.parse(capsys.readouterr().out)}
        return records, (tmp_path / "events").read_text().splitlines()

    return supervise


def test_the_burn_in_starts_when_all_devices_are_ready(supervise):
    _records, events = supervise(["early", "late"], burn_in=1)
    assert [event.split()[1] for event in events] == ["ready", "ready", "told", "told"]


@pytest.mark.parametrize("burn_in", [0, 1])
def test_a_hang_does_not_hold_up_the_others(supervise, monkeypatch, burn_in):
    monkeypatch.setattr(supervisor, "LONGEST_WAIT", 0.1)
    records, _events = supervise(["hangs", "healthy"], timeout=3, burn_in=burn_in)
    assert list(records) == ["healthy", "hangs"]
    assert "error" not in records["healthy"]
    assert records["hangs"]["error"] == {"code": "device_hung", "message": f"no end after {3 + burn_in} s"}


def test_an_import_that_hangs_is_no_fault_of_the_device(supervise):
    records, _events = supervise(["imports-for-ever", "healthy"], timeout=3)
    assert records["imports-for-ever"]["error"] == {"code": "probe_failed", "message": "import torch did not end within 3 s"}


def test_devices_copy_from_the_host_in_turns(supervise):
    _records, events = supervise(["copies-1", "copies-2", "copies-3"])
    assert [word for event in events for word in event.split() if word in ("begins", "ends")] == ["begins", "ends"] * 3


def test_a_device_that_hangs_in_its_turn_does_not_keep_the_others_from_theirs(tmp_path):
    reached = []
    with host.turn(str(tmp_path / "turn"), longest_wait=60), host.turn(str(tmp_path / "turn"), longest_wait=0.1):
        reached.append("the second turn")
    assert reached == ["the second turn"]


def test_a_compiler_that_hangs_is_no_fault_of_the_device_and_leaves_no_cache(supervise):
    records, _events = supervise(["compiles-for-ever", "healthy"], timeout=3)
    assert records["compiles-for-ever"] == {
        "device": "compiles-for-ever",
        "checkpoint": True,
        "compiled": False,
        "compile_error": "no end after 3 s\na.c:1:10: fatal error: cuda.h",
    }
    assert not os.path.exists(records["healthy"]["env"]["TORCHINDUCTOR_CACHE_DIR"])


def test_a_process_that_ends_during_the_burn_in_fails_and_keeps_its_figures(supervise):
    records, _events = supervise(["vanishes"], burn_in=60)
    assert records["vanishes"]["burn_in"] == {"seconds": 7.0}
    assert records["vanishes"]["error"] == {"code": "device_crashed", "message": "after 7.0 s of burn-in: its process exited with status 0"}


@pytest.mark.parametrize(
    ("torch", "levels", "code"),
    [
        ("os.kill(os.getpid(), signal.SIGBUS)", "", "torch_broken"),
        ("os._exit(127)", "", "torch_broken"),
        ("", "os.abort()", "torch_broken"),
        ("", "def test_device(*_): os.abort()", "device_crashed"),
    ],
)
def test_a_death_during_the_import_blames_the_image_and_a_later_one_the_device(tmp_path, torch, levels, code):
    folder = shutil.copytree(CHECKOUT / "roles/pytorch/files", tmp_path / "probe")
    (folder / "torch.py").write_text(f"import os, signal\nclass version: cuda = None\n__version__ = '2'\n{torch}")
    (folder / "probe_levels.py").write_text(f"import os\n{levels}")
    spec = new_spec("cpu", [new_unit("cpu")])
    outcome = process.run([sys.executable, str(folder / "probe.py"), probing.request(spec, spec["units"], timeout=60)], 90, cwd=folder)
    assert [each["code"] for each in probing.results(spec, spec["units"], outcome)["problems"]] == [code]


def test_neighbours_start_first_and_stop_last(supervise):
    records, events = supervise(["suspect"], neighbours=["late", "wrong"])
    assert events[2:4] == ["suspect ready", "suspect told"]
    assert sorted(events[4:]) == ["late told", "wrong told"]
    assert list(records) == ["suspect", "wrong"]


def test_a_neighbour_that_never_starts_does_not_hold_up_the_suspect(supervise, monkeypatch):
    monkeypatch.setattr(supervisor, "LONGEST_WAIT", 0.1)
    records, _events = supervise(["suspect"], neighbours=["hangs"])
    assert list(records) == ["suspect"]
    assert "error" not in records["suspect"]


def test_a_devices_variables_go_over_the_selector_and_the_defaults(supervise):
    records, _events = supervise(["card"], env={"SELECTOR": "other", "MIOPEN_FIND_MODE": "NORMAL"}, backend="rocm")
    env = records["card"]["env"]
    assert (env["SELECTOR"], env["MIOPEN_FIND_MODE"]) == ("other", "NORMAL")
    assert not os.path.exists(env["MIOPEN_USER_DB_PATH"])


CONNECTIONS = {
    "Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read": "p2p",
    "Channel 03/1 : 0[0] -> 1[1] via P2P/direct pointer": "p2p",
    "Channel 00 : 2[af000] -> 3[b1000] via P2P/IPC comm 0x7f64 nRanks 02": "p2p",
    "Channel 00 : 0[0] -> 1[1] via SHM/direct/direct": "shm",
    "Channel 00 : 1[1a000] -> 2[af000] via direct shared memory": "shm",
    "NVLS comm 0x55d0 headRank 0 nHeads 8 buffSize 1048576 nvlsPerRankSize 33554432 nvlsTotalSize 268435456": "nvls",
    "Channel 00/0 : 1[0] -> 0[0] [receive] via NET/IB/0/GDRDMA": "rdma",
    "Channel 00/0 : 0[0] -> 8[0] [send] via NET/IBext_v8/2(1)": "rdma",
    "Channel 01/0 : 3[3] -> 14[6] [send] via NET/AWS Libfabric/3": "rdma",
    "CollNet 00/0 : 0 [send] via COLLNET/SHARP/0/GDRDMA": "rdma",
    "Channel 00/0 : 0[0] -> 1[1] [send] via NET/Socket/0": "tcp",
    "Channel 00/0 : 0[0] -> 8[0] [send] via NET/GPUDirectTCPX_v7/1/GDRDMA": "tcp",
}
# These name a transport that carried nothing.
CHATTER = [
    "NET/IB : No device found.",
    "NET/Socket : Using [0]eth0:10.0.0.1<0>",
    "Using network IB",
    "NVLS multicast support is not available on dev 0",
    "NVLS multicast support is available on dev 0",
    "2 coll channels, 0 collnet channels, 0 nvls channels, 2 p2p channels, 2 p2p channels per peer",
    "Channel 00/02 :    0   1",
    "NET/OFI Selected provider is efa, fabric is efa-direct (found 8 nics)",
]


def logged(messages, prefix="node1:81:97 [0] "):
    return "".join(f"{prefix}NCCL INFO {message}\n" for message in messages)


@given(st.lists(st.sampled_from([*CONNECTIONS, *CHATTER])), st.text(), st.text())
def test_the_transport_is_the_set_of_what_was_connected(messages, prefix, junk):
    expected = sorted({CONNECTIONS[message] for message in messages if message in CONNECTIONS})
    assert transport.transport(logged(messages, prefix) + junk) == ("+".join(expected) or None)


def test_libfabric_over_tcp_is_tcp():
    assert transport.transport(logged(["NET/OFI Selected Provider is tcp", "Channel 00/0 : 0[0] -> 8[0] [send] via NET/OFI/0"])) == "tcp"


def test_an_unknown_plugin_makes_the_transport_unknown():
    assert transport.transport(logged([*CONNECTIONS, "Channel 00/0 : 0[0] -> 8[0] [send] via NET/Pigeon/0"])) is None


# Stands in for torchrun and its ranks. It logs as NCCL does: only if asked to, and to the file that it is told.
RANKS = """
import os, sys
if os.environ.get("NCCL_DEBUG") == "INFO":
    with open(os.environ["NCCL_DEBUG_FILE"].replace("%p", "81"), "w") as log:
        log.write(sys.argv[1])
print(sys.argv[2])
"""


def run_ranks(backend, log, printed, env):
    return allreduce.run_ranks([sys.executable, "-c", RANKS, log, printed], env, {"backend": backend, "timeout": 60})


@pytest.mark.parametrize(("backend", "expected"), [("cuda", "p2p"), ("rocm", "p2p"), ("hpu", None)])
def test_a_users_own_logging_does_not_hide_the_transport(tmp_path, backend, expected):
    users = {"NCCL_DEBUG": "WARN", "NCCL_DEBUG_FILE": str(tmp_path / "theirs")}
    record = run_ranks(backend, logged(list(CONNECTIONS)[:1]), probing.MARK + json.dumps({"ranks": 2}), users)
    assert record == {"ranks": 2, "transport": expected}


def test_torchrun_gets_an_address_and_asks_no_name_server(monkeypatch):
    monkeypatch.setattr(allreduce, "answer_roll_call", lambda _request: allreduce.RollCall([], "127.0.0.1", "127.0.0.2"))
    monkeypatch.setattr(allreduce, "run_ranks", lambda argv, env, _request: (argv, env))
    argv, env = allreduce.launch({"nodes": 2, "node_rank": 1, "ranks": 1, "master": "first", "port": 29650, "devices": []})
    assert ("--master_addr=127.0.0.2" in argv, env["RES_OPTIONS"], env["GLOO_SOCKET_IFNAME"]) == (True, "attempts:0", "lo")


def test_a_failure_keeps_the_librarys_warnings_and_none_of_its_chatter():
    log = "node1:81:97 [0] misc/ibvwrap.cc:94 NCCL WARN Call to ibv_reg_mr failed\n" * 8 + logged(CHATTER * 50)
    record = run_ranks("cuda", log, "RuntimeError: NCCL error", {})
    assert record["output"].split() == ["RuntimeError:", "NCCL", "error", "NCCL", "WARN", "Call", "to", "ibv_reg_mr", "failed"]
