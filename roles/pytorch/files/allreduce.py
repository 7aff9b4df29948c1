"""An all-reduce under torchrun, within a node or across nodes. probe_ranks.py has what each rank does.

probe_records.py describes the argument and the result. It needs the probe_*.py files beside it.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import json
import os
import signal
import socket
import struct
import sys
import time
from typing import NamedTuple

if __name__ == "__main__":
    sys.dont_write_bytecode = True  # A __pycache__ here would be a folder on the node that nobody owns.

import probe_transport
from probe_host import compiler_folder, load_torch, scratch_folder
from probe_records import LIBRARIES, Record, Request, emit, failure
from probe_supervisor import Worker, selection

SIOCGIFADDR = 0x8915
PR_SET_PDEATHSIG = 1


class RollCall(NamedTuple):
    missing: list[int]  # the ranks of the nodes that did not answer
    own_address: str = ""  # at which the other nodes reach this one
    master_address: str = ""


def take_part(request: Request) -> Record:
    """Be one of the ranks."""
    # torchrun gives each rank a session of its own. One that hangs would outlive the timeout, and keep its card busy.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    load_torch(request["backend"])
    import probe_ranks  # It imports torch, which load_torch has to do first, and which the ranks' starter does without.

    return probe_ranks.take_part(request)


def hold_roll_call(request: Request) -> RollCall:
    """On the first node, wait for the others to call, and then tell them who did not."""
    deadline = time.monotonic() + request["timeout"]
    own_address = ""
    present: dict[int, socket.socket] = {}
    dual_stack = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if dual_stack else socket.AF_INET
    with socket.create_server(("", request["port"] + 1), family=family, dualstack_ipv6=dual_stack) as server:
        while len(present) < request["nodes"] - 1 and time.monotonic() < deadline:
            server.settimeout(max(0.1, deadline - time.monotonic()))
            with contextlib.suppress(OSError, ValueError):
                link = server.accept()[0]
                link.settimeout(5)
                rank = int(link.recv(16))
                if 0 < rank < request["nodes"]:
                    present[rank] = link
                    own_address = link.getsockname()[0].rpartition(":")[2]  # without IPv6's ::ffff:
    missing = [rank for rank in range(1, request["nodes"]) if rank not in present]
    for link in present.values():
        with contextlib.suppress(OSError), link:
            link.sendall(json.dumps(missing).encode())
    return RollCall(missing, own_address, own_address)


def answer_roll_call(request: Request) -> RollCall:
    """On any other node, call the first until it answers."""
    deadline = time.monotonic() + request["timeout"]
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, ValueError), socket.create_connection((request["master"], request["port"] + 1), 2) as link:
            link.sendall(str(request["node_rank"]).encode())
            link.settimeout(request["timeout"] + 5)
            addresses = link.getsockname()[0], link.getpeername()[0]
            return RollCall(json.loads(link.makefile().read()), *addresses)
        time.sleep(0.3)
    return RollCall([0])


def interface_of(address: str) -> str | None:
    """Return the name of the network interface that has this IPv4 address."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        for _index, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                if socket.inet_ntoa(fcntl.ioctl(handle, SIOCGIFADDR, struct.pack("256s", name.encode()))[20:24]) == address:
                    return name
    return None


def run_ranks(argv: list[str], env: dict[str, str], request: Request) -> Record:
    """Run torchrun, and add to its result what the library logged: the transport, or after a failure its warnings."""
    library = LIBRARIES[request["backend"]]
    with scratch_folder() as folder, compiler_folder() as caches:
        logging = probe_transport.log_variables(folder) if library == "nccl" else {}
        worker = Worker(argv, {**env, **logging, **caches}, request["timeout"])
        while (record := worker.result()) is None:
            time.sleep(0.05)
        log = probe_transport.read_logs(folder)
    if "error" in record:
        record["output"] = "\n".join([record["output"], *probe_transport.warnings(log)])
    else:
        record["transport"] = "tcp" if library == "gloo" else probe_transport.transport(log)
    return record


def launch(request: Request) -> Record:
    """Start this node's ranks under torchrun, and return their result."""
    called = RollCall([], "127.0.0.1", "127.0.0.1")
    if request["nodes"] > 1:  # torchrun would only time out. A roll call first tells who is missing.
        called = hold_roll_call(request) if request["node_rank"] == 0 else answer_roll_call(request)
    if called.missing:
        return {"missing": called.missing}
    master, env, interface = request["master"], {}, interface_of(called.own_address)
    if interface:
        # Left alone, the libraries go by the host name, which often resolves to loopback.
        names = (f"{library}_SOCKET_IFNAME" for library in ("GLOO", "NCCL", "HCCL"))
        env = {name: interface for name in names if name not in os.environ}
        # Now no name is needed. torchrun looks up many for its logs, and would wait for each where the DNS is silent.
        master, env["RES_OPTIONS"] = called.master_address, "attempts:0"
    env.update(selection(request, request["devices"]), OMP_NUM_THREADS="1")
    env.update(request.get("env_together") or {})
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        f"--nnodes={request['nodes']}",
        f"--node_rank={request['node_rank']}",
        f"--nproc_per_node={request['ranks']}",
        f"--master_addr={master}",
        f"--master_port={request['port']}",
    ]
    rank_request = request.copy()
    rank_request["job"] = "rank"
    return run_ranks([*torchrun, os.path.abspath(__file__), json.dumps(rank_request)], env, request)


def main(request: Request) -> int:
    try:
        record = take_part(request) if "job" in request else launch(request)
    except Exception as error:
        emit({"error": failure(error)})
        return 1
    emit(record)
    return 0


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1])))
