"""The all-reduce tests, as a node takes part in them."""

from __future__ import annotations

from .._problems import problem
from .._system import background, probing
from .._system.numbers import Record
from . import slurm
from .container import mounted_payload, run_script


def can_join(spec: Record, units: list[Record]) -> list[Record]:
    """NCCL does not work between MIG instances or vGPUs."""
    return [unit for unit in units if not (unit["partition"] and spec["backend"] == "cuda")]


def _run(deployment: Record, folder: str, units: list[Record], timeout: float, place: Record) -> Record:
    spec, across = deployment["spec"], place["nodes"] > 1
    request = probing.request(spec, units, timeout=timeout, **{"ranks": len(units), **place})
    # Across nodes there is a roll call first, which may wait as long as the test itself.
    outcome = run_script(deployment, folder, "allreduce.py", request, timeout * (3 if across else 1), host_network=across)
    if deployment.get("slurm") and slurm.stayed_busy(outcome):
        return {"problems": [problem("device_busy", "A Slurm job took the node before the all-reduce within it could run")]}
    record = next(iter(probing.parse(outcome.stdout)), {"error": {"code": "", "message": outcome.output}})
    if "error" not in record:
        return {**record, "problems": []}
    doing, error = f"The all-reduce {'across nodes' if across else 'within the node'}", record["error"]
    if error["code"] == "wrong_result":
        return {"problems": [problem("wrong_result", f"{doing}: {error['message']}")]}
    found = probing.explain(spec, doing, f"{record.get('output', '')}\n{error['message']}", "allreduce_failed")
    return {"problems": [problem("allreduce_failed", found["message"]) if found["code"].startswith("registry_") else found]}


def within_node(deployment: Record, folder: str, passed: list[Record], timeout: float) -> Record | None:
    """None where there are not two devices to join. A CPU plays two ranks."""
    units = can_join(deployment["spec"], passed)
    ranks = 2 * len(units) if deployment["spec"]["backend"] == "cpu" else len(units)
    place = {"ranks": ranks, "nodes": 1, "node_rank": 0, "master": "127.0.0.1", "port": 29500}
    return _run(deployment, folder, units, timeout, place) if ranks > 1 else None


def across_nodes(check: bool, timeout: float, deployment: Record, payload: dict[str, str], place: Record) -> Record:
    """This node's part."""
    if check:
        return {"result": None}
    background.doing(lambda: "The all-reduce across nodes is under way")
    with mounted_payload(payload) as folder:
        return {"result": _run(deployment, folder, can_join(deployment["spec"], deployment["spec"]["units"]), timeout, place)}
