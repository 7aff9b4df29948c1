"""The all-reduce tests, as a node takes part in them."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path

from .. import _files, _probing
from .._problems import Failure, problem
from .._records import Record
from .container import mounted_payload, run_script


def can_join(spec: Record, units: list[Record]) -> list[Record]:
    """NCCL does not work between MIG instances or vGPUs."""
    return [unit for unit in units if not (unit["partition"] and spec["backend"] == "cuda")]


def _run(deployment: Record, folder: str, units: list[Record], timeout: float, place: Record) -> Record:
    spec, across = deployment["spec"], place["nodes"] > 1
    request = _probing.request(spec, units, timeout=timeout, **{"ranks": len(units), **place})
    # Across nodes there is a roll call first, which may wait as long as the test itself.
    outcome = run_script(deployment, folder, "allreduce.py", request, timeout * (3 if across else 1), host_network=across)
    record = next(iter(_probing.parse(outcome.stdout)), {"error": {"code": "", "message": outcome.output}})
    if "error" not in record:
        return {**record, "problems": []}
    doing, error = f"The all-reduce {'across nodes' if across else 'within the node'}", record["error"]
    if error["code"] == "wrong_result":
        return {"problems": [problem("wrong_result", f"{doing}: {error['message']}")]}
    found = _probing.explain(spec, doing, f"{record.get('output', '')}\n{error['message']}", "allreduce_failed")
    return {"problems": [problem("allreduce_failed", found["message"]) if found["code"].startswith("registry_") else found]}


def within_node(deployment: Record, folder: str, passed: list[Record], timeout: float) -> Record | None:
    """None where there are not two devices to join. A CPU plays two ranks."""
    units = can_join(deployment["spec"], passed)
    ranks = 2 * len(units) if deployment["spec"]["backend"] == "cpu" else len(units)
    place = {"ranks": ranks, "nodes": 1, "node_rank": 0, "master": "127.0.0.1", "port": 29500}
    return _run(deployment, folder, units, timeout, place) if ranks > 1 else None


def _start(result_file: Path, deployment: Record, payload: dict[str, str], timeout: float, place: Record) -> None:
    """In the background, since all nodes must run at once however few forks Ansible has."""
    if os.fork():
        return
    try:
        os.setsid()
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        with mounted_payload(payload) as folder:
            result = _run(deployment, folder, can_join(deployment["spec"], deployment["spec"]["units"]), timeout, place)
        _files.write(result_file, json.dumps(result), 0o600)
    finally:
        os._exit(0)


def across_nodes(check: bool, token: str, timeout: float, deployment: Record | None, payload: dict[str, str], place: Record) -> Record:
    """With a deployment, start this node's part. Without, wait for its result."""
    result_file = Path(f"/run/torchyard-allreduce-{token}.json")
    if check:
        return {"result": None}
    if deployment:
        _start(result_file, deployment, payload, timeout, place)
        return {"result": None}
    deadline = time.monotonic() + 3 * timeout + 2 * _probing.GRACE
    while not result_file.exists():
        if time.monotonic() > deadline:
            raise Failure("allreduce_failed", "The all-reduce across nodes left no result")
        time.sleep(0.2)
    result = _files.read_json(result_file)
    result_file.unlink()
    return {"result": result}
