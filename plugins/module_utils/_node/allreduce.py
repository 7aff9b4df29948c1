"""The tests of several devices together, as a node takes part in them."""

from __future__ import annotations

from typing import TypedDict

from .._problems import problem
from .._system import background, probing
from .._system.host import Host
from .._types import Allreduce, Deployment, LaunchSpec, Problem, RankPlace, RankResult, Training, Unit
from .._vendors.known import VENDORS
from . import slurm
from .command import as_it_is_now
from .container import Runner, scripts_folder

LOCAL_PLACE: RankPlace = {"nodes": 1, "node_rank": 0, "master": "127.0.0.1", "port": 29500}


class AllreduceParams(TypedDict):
    timeout: int
    deployment: Deployment
    user: str | None
    place: RankPlace
    files: dict[str, str] | None


class _Printed(TypedDict, total=False):
    """What allreduce.py prints: an error with output, or the ranks that are missing, or the other keys."""

    error: probing.ScriptError
    output: str
    missing: list[int]
    ranks: int
    library: str
    bus_gbps: float
    transport: str  # null if the library does not say
    training: Training
    left_out: dict[str, str]


def can_join(spec: LaunchSpec, units: list[Unit]) -> list[Unit]:
    """Return the units that can take part. NCCL does not work between MIG instances or vGPUs."""
    return [unit for unit in units if not (unit["partition"] and spec["backend"] == "cuda")]


def _stopped_by(cause: Problem) -> RankResult:
    return {"allreduce": None, "missing": [], "problems": [cause]}


def _run(runner: Runner, units: list[Unit], ranks: int, timeout: float, place: RankPlace) -> RankResult:
    spec, across = runner.deployment["spec"], place["nodes"] > 1
    request = probing.request(
        spec,
        units,
        timeout=timeout,
        ranks=ranks,
        nodes=place["nodes"],
        node_rank=place["node_rank"],
        master=place["master"],
        port=place["port"],
        train=not across,
    )
    # Within the node it stays off the host's network, where a user's torchrun may have the port.
    # Across nodes there is a roll call first, which may wait as long as the test itself.
    outcome = runner.run("allreduce.py", request, 3 * timeout if across else timeout, host_network=across)
    if runner.slurm_job and slurm.stayed_busy(outcome):
        return _stopped_by(problem("device_busy", "A Slurm job took the node before the all-reduce within it could run"))

    doing = "The all-reduce across nodes" if across else "The test of all devices together"
    records: list[_Printed] = probing.parse(outcome.stdout)
    if not records:
        return _stopped_by(probing.explain(spec, doing, outcome.output, "allreduce_failed"))
    record = records[0]
    if "error" in record:
        error = record["error"]
        if error.get("doubtful"):
            return _stopped_by(probing.doubtful(f"{doing}: {error['message']}"))
        if error["code"] == "wrong_result":
            return _stopped_by(problem("wrong_result", f"{doing}: {error['message']}"))
        return _stopped_by(probing.explain(spec, doing, f"{record.get('output', '')}\n{error['message']}", "allreduce_failed"))
    if "missing" in record:
        return {"allreduce": None, "missing": record["missing"], "problems": []}
    result: Allreduce = {"ranks": record["ranks"], "library": record["library"], "bus_gbps": record["bus_gbps"]}
    if record.get("transport"):
        result["transport"] = record["transport"]
    if "training" in record:
        result["training"] = record["training"]
    if record.get("left_out"):
        result["left_out"] = record["left_out"]
    return {"allreduce": result, "missing": [], "problems": []}


def _reduce_within(runner: Runner, passed: list[Unit], timeout: float) -> RankResult | None:
    """Run the all-reduce and the training between the units that passed. None if there are not two to join. A CPU plays two ranks."""
    spec = runner.deployment["spec"]
    units = can_join(spec, passed)
    ranks = 2 * len(units) if spec["backend"] == "cpu" else len(units)
    if ranks < 2:
        return None
    if not VENDORS[runner.deployment["vendor"]].can_reduce(len(units), len(spec["units"])):
        message = f"The all-reduce within the node was left out, since its vendor does not support one among {len(units)} of its cards"
        return _stopped_by(problem("allreduce_untested", message, "Run verify.yml when all cards are free and well."))
    return _run(runner, units, ranks, timeout, LOCAL_PLACE)


def within_node(runner: Runner, passed: list[Unit], timeout: float, host: Host | None = None) -> RankResult | None:
    """Test the units that passed together, and then the copies between each pair. Those say most if the all-reduce has failed."""
    reduced = _reduce_within(runner, passed, timeout)
    problems = reduced["problems"] if reduced else []
    if len(passed) < 2 or any(each["code"] == "device_busy" for each in problems):
        return reduced
    from . import links  # only here, since a converged node would spend time on compiling it in every run

    measured, of_links = links.between_cards(runner, passed, timeout, host or Host())
    return {
        "allreduce": reduced["allreduce"] if reduced else None,
        "missing": [],
        "problems": [*of_links, *(links.explained_by(measured, each) for each in problems)],
        "links": measured,
    }


def _add_pci_settings(result: Allreduce, units: list[Unit]) -> None:
    """They bear on NCCL and RCCL, which let the network adapters reach the cards' memory."""
    from . import pci_settings  # only here, as links is

    pci = pci_settings.read(Host(), sorted({unit["pci_address"] for unit in units if unit["pci_address"]}))
    if pci:
        result["pci"] = pci


def across_nodes(params: AllreduceParams) -> RankResult:
    """Take this node's part in an all-reduce across nodes."""
    background.doing(lambda: "The all-reduce across nodes is under way")
    deployment = as_it_is_now(params["deployment"])
    units = can_join(deployment["spec"], deployment["spec"]["units"])
    with scripts_folder(params["files"]) as folder:
        result = _run(Runner(deployment, folder, params["user"]), units, len(units), params["timeout"], params["place"])
    if result["allreduce"] and result["allreduce"]["library"] == "nccl":
        _add_pci_settings(result["allreduce"], units)
    return result
