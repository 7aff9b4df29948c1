"""Gathers all that planning needs to know of a node, in one visit."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .._engines.base import Engine
from .._hub import lookup
from .._problems import Failure
from .._system import archive, disks, fileio, os_packages, process
from .._system.host import Host, hardware_id, launcher_python, machine_id, pci_address, platform_name, short_name
from .._system.ledger import Ledger
from .._types import EngineView, NodeFacts, NodeVersion, Problem, Standing
from .._vendors.detection import detect
from .._vendors.known import VENDORS
from . import open_findings, rdma, trust
from . import state as node_state
from .busy import in_use
from .command import as_it_is_now
from .launch import usable_cards
from .launcher import summarised
from .naming import is_named
from .options import NodeParams, chosen_engine, first_engine, is_for_pods
from .state import UNNAMED, NodeState, all_versions


@dataclass(frozen=True)
class Installs:
    """What a survey may install where it is missing."""

    toolkit: bool = False
    pigz: bool = False
    check: bool = False  # only say that it would


@dataclass
class Survey:
    facts: NodeFacts
    problems: list[Problem]  # what kept the facts from being whole; those of the hardware are in the facts
    changed: bool = False
    failed: bool = False


NO_INSTALLS = Installs()


def cpu_name(host: Host) -> str:
    text = host.read("/proc/cpuinfo")
    found = re.search(r"^model name\s*:\s*(.+)", text, re.MULTILINE)
    found = found or re.search(r"^(CPU part\s*:.+)", text, re.MULTILINE)
    name = " ".join(found[1].split()) if found else platform.machine()
    return f"{name} ({os.cpu_count()} CPUs)"


def runs_kubelet(host: Host) -> bool:
    return any(host.exists(f"/var/lib/kubelet/{name}") for name in ("config.yaml", "pods"))


def pci_addresses(typed: list[str]) -> list[str]:
    """Return the addresses as sysfs spells them. Users may leave out the domain."""
    addresses = []
    for text in typed:
        address = pci_address(text) or pci_address(f"0000:{text}")
        if not address:
            raise Failure("bad_setting", f"ignore_devices holds {text!r}, which is not a PCI address such as 0000:19:00.0")
        addresses.append(address)
    return addresses


def _fingerprint(host: Host, path: str) -> str:
    """Return a file's fingerprint. One that users cannot read, or a script that they cannot run, counts as empty."""
    if os.path.basename(path) in trust.MAY_BE_SECRET:
        return fileio.fingerprint(trust.as_given(Path(path)))
    text = archive.read(host.path(path)) if path.endswith(archive.NAME) else host.read(path)
    needed = 0o005 if text.startswith("#!") and not path.endswith(".py") else 0o004
    return fileio.fingerprint(text if text and host.path(path).stat().st_mode & needed == needed else "")


def _standing(state: NodeState, ended_findings: list[str]) -> Standing:
    return {
        "machine": machine_id(),
        "hardware": hardware_id(),
        "former_default": state.get("former_default"),
        "membership": state["membership"],
        "hold": node_state.default_in(state)["hold"],
        "mark": node_state.mark_of(state),
        "damaged": node_state.is_damaged(),
        "working": fileio.is_exclusive_held(),
        "records": Ledger(node_state.records_folder()).readable(),
        "ended_findings": ended_findings,
        "is_root": os.geteuid() == 0,
    }


def _facts_without_engine(host: Host, params: NodeParams, state: NodeState) -> NodeFacts:
    forced_vendor = None if params["vendor"] == "auto" else params["vendor"]
    record = open_findings.load()
    return {
        "hostname": short_name(),
        "platform": platform_name(),
        "cpu": cpu_name(host),
        "accelerator": detect(host, forced_vendor, pci_addresses(params["ignore_devices"])),
        "engine": None,
        "store": None,
        "deployments": node_state.deployments_in(state),
        "default_version": state["default_version"],
        "versions": {},
        "other_engines": {},
        "images": list(state["images"].values()),
        "present": [],
        "named": False,
        "busy": {},
        "support": {},
        "python": launcher_python(),
        "files": summarised({path: _fingerprint(host, path) for path in state["files"]}),
        "lacks_pigz": False,
        "lacks_toolkit": False,
        "findings": record["findings"],
        "standing": _standing(state, record["ended"]),
    }


def known_versions(state: NodeState, hub: str | None) -> tuple[dict[str, NodeVersion], str | None]:
    """Return the node's versions, and the name of its default.

    The hub is asked for a diskless node, which loses its state in a reboot, and for a user without root, who has none.
    """
    own = node_state.versions_in(state)
    if hub is None or (own and os.geteuid() == 0):
        return own, state["default_version"]
    recalled, default = lookup.recall(Path(hub))
    return (recalled, default) if recalled else (own, state["default_version"])


def _present(facts: NodeFacts, versions: dict[str, NodeVersion], engine: Engine) -> dict[str, str]:
    """Return reference -> id, for those of the images that the node knows which are really in the engine."""
    references = {image["local_reference"] for image in facts["images"] if image["engine"]["name"] == engine.name}
    for version in versions.values():
        held = [each for each in (version["active"], version["previous"]) if each and each["engine"]["name"] == engine.name]
        references.update(each["image"]["local_reference"] for each in held)
    ids = {reference: engine.image_id(reference) for reference in sorted(references)}
    return {reference: image_id for reference, image_id in ids.items() if image_id}


def add_versions(facts: NodeFacts, versions: dict[str, NodeVersion], default: str | None) -> None:
    chosen = versions.get(default or UNNAMED) or node_state.no_version()
    former = node_state.former_deployment(versions, facts["standing"]["former_default"])
    facts["deployments"], facts["default_version"] = {"active": chosen["active"], "previous": former or chosen["previous"]}, default
    facts["versions"] = {name: version for name, version in versions.items() if former or name != (default or UNNAMED)}


def _add_images(facts: NodeFacts, versions: dict[str, NodeVersion], engine: Engine) -> list[str]:
    """Return which of the images that the node knows are in the engine. If the default is one, add whether it has its names."""
    ids, active = _present(facts, versions, engine), facts["deployments"]["active"]
    if active and active["engine"]["name"] == engine.name:
        facts["named"] = is_named(engine, active["image"]["name"], ids.get(active["image"]["local_reference"]))
    return list(ids)


def _add_support(facts: NodeFacts, host: Host, engine: Engine, installs: Installs) -> bool:
    """Add what the node has for passing its cards to containers. Return whether the toolkit was installed first."""
    vendor = VENDORS[facts["accelerator"]["vendor"]]
    cards = usable_cards(facts["accelerator"], vendor.name)
    only_look = installs.check or not installs.toolkit
    was_missing = bool(cards) and vendor.prepare(host, cards, engine.facts, only_look)
    installed = was_missing and installs.toolkit
    facts["lacks_toolkit"] = was_missing and not installed
    facts["support"] = {**vendor.support(host, cards, engine.facts), **rdma.support(host), "promised": installed and installs.check}
    return installed


def _add_pigz(facts: NodeFacts, engine: Engine, installs: Installs) -> bool:
    """Add whether the engine unpacks slowly for lack of pigz. Return whether pigz was installed first."""
    was_missing = engine.unpacks_with_pigz and not process.which("unpigz")
    installed = was_missing and installs.pigz
    if installed and not installs.check:
        os_packages.install("pigz")
    facts["lacks_pigz"] = was_missing and not installed
    return installed


def _view(facts: NodeFacts, versions: dict[str, NodeVersion], host: Host, engine: Engine) -> EngineView:
    vendor = VENDORS[facts["accelerator"]["vendor"]]
    support = vendor.support(host, usable_cards(facts["accelerator"], vendor.name), engine.facts)
    return {
        "engine": engine.facts,
        "store": {**disks.describe(host, engine.facts["store"]), "kubelet": runs_kubelet(host)},
        "support": {**support, **rdma.support(host), "promised": False},
        "present": _add_images(facts, versions, engine),
        "problem": None,
    }


def _add_other_engines(facts: NodeFacts, host: Host, params: NodeParams, state: NodeState, wanted: Sequence[str]) -> None:
    """Examine the engines that some versions have in place of the node's own, or are to get."""
    versions = all_versions(facts)
    in_use = [version["active"]["engine"]["name"] for name, version in versions.items() if version["active"] and name != UNNAMED]
    own = facts["engine"]["name"] if facts["engine"] else ""
    for name in sorted({*wanted, *in_use} - {own}):
        try:
            facts["other_engines"][name] = _view(facts, versions, host, first_engine([name], params, is_for_pods(state)))
        except Failure as failure:
            facts["other_engines"][name] = {"engine": None, "store": None, "support": {}, "present": [], "problem": failure.problem}


def survey(params: NodeParams, installs: Installs = NO_INSTALLS, engine: Engine | None = None, other_engines: Sequence[str] = ()) -> Survey:
    """Describe the node, with the given engine or else the one that params choose, and with other_engines."""
    host, state = Host(timeout=params["detect_timeout"]), node_state.load()
    facts = _facts_without_engine(host, params, state)
    result = Survey(facts, [])
    add_versions(facts, *known_versions(state, os.path.expanduser(params["hub"]) if other_engines else None))
    try:
        engine = engine or chosen_engine(params, state)
        facts["engine"] = engine.facts
        facts["store"] = {**disks.describe(host, engine.facts["store"]), "kubelet": runs_kubelet(host)}
        if engine.uses_hub:
            add_versions(facts, *known_versions(state, engine.facts["store"]))
        facts["present"] = _add_images(facts, all_versions(facts), engine)
        active = facts["deployments"]["active"]
        # Only a hint for choosing canaries. A stuck driver is not asked again.
        if active and facts["accelerator"]["state"] != "broken":
            facts["busy"] = {device: str(user) for device, user in in_use(host, as_it_is_now(active)).items()}
        result.changed |= _add_support(facts, host, engine, installs)
        result.changed |= _add_pigz(facts, engine, installs)
    except Failure as failure:  # The hardware is still worth reporting.
        result.problems.append(failure.problem)
        has_no_engine = params["engine"] == "auto" and failure.problem["code"] == "engine_missing"
        result.failed = not has_no_engine
    _add_other_engines(facts, host, params, state, other_engines)
    return result
