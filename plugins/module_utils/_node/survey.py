"""All that planning needs to know of a node, in one visit."""

from __future__ import annotations

import os
import platform
import re
import sys
from pathlib import Path

from .._engines.known import AUTO, find_engine
from .._hub import lookup
from .._problems import Failure
from .._system import disks, fileio, os_packages, process
from .._system.host import Host, platform_name, short_name
from .._system.numbers import Record
from .._vendors.detection import detect
from .._vendors.known import VENDORS
from . import state as node_state
from .activate import is_named
from .verify import in_use


def cpu_name(host: Host) -> str:
    text = host.read("/proc/cpuinfo")
    name = re.search(r"^model name\s*:\s*(.+)", text, re.MULTILINE) or re.search(r"^(CPU part\s*:.+)", text, re.MULTILINE)
    return f"{' '.join(name[1].split()) if name else platform.machine()} ({os.cpu_count()} CPUs)"


def launcher_python() -> str:
    """The system's Python if it will do: Ansible's may be in a virtual environment that other users cannot read."""
    system = "/usr/bin/python3"
    same = os.path.realpath(system) == os.path.realpath(sys.executable)
    return system if same or process.run([system, "-c", "import sys; sys.exit(sys.version_info < (3, 9))"], 30).ok else sys.executable


def runs_kubelet(host: Host) -> bool:
    return any(host.exists(f"/var/lib/kubelet/{name}") for name in ("config.yaml", "pods"))


def survey(
    check: bool,
    engine: str,
    engine_options: Record,
    vendor: str | None,
    ignore_devices: list[str],
    timeout: float,
    install_toolkit: bool,
    install_pigz: bool,
) -> Record:
    host = Host(timeout=timeout)
    state = node_state.load()
    accelerator = detect(host, vendor, ignore_devices)
    facts: Record = {
        "accelerator": accelerator,
        "hostname": short_name(),
        "platform": platform_name(),
        "cpu": cpu_name(host),
        "python": launcher_python(),
        "state": state,
        "files": {path: fileio.fingerprint(host.read(path)) for path in state["files"]},
        "engine": None,
    }
    try:
        found = find_engine([engine] if engine != "auto" else [state["engine"]] if state["engine"] else AUTO, **engine_options)
        facts["engine"] = found.facts
        facts["store"] = {**disks.describe(host, found.facts["store"]), "kubelet": runs_kubelet(host)}
        recorded = {image["local_reference"] for image in state["images"].values() if image["engine"]["name"] == found.name}
        if found.name == "apptainer" and not state["active"]:
            state.update(lookup.recall(Path(found.facts["store"]), found.name))
            recorded.update(image["local_reference"] for image in node_state.held_images(state))
        facts["present"] = [each for each in sorted(recorded) if found.image_id(each)]
        active = state["active"] and state["active"]["image"]
        facts["named"] = bool(active) and active["local_reference"] in facts["present"] and is_named(found, active)
        # Only a hint for choosing canaries. A stuck driver is not asked again.
        facts["busy"] = in_use(host, state["active"]) if state["active"] and accelerator["state"] != "broken" else {}
        maker = VENDORS[accelerator["vendor"]]
        cards = [card for card in accelerator["devices"] if card["usable"] and card["vendor"] == maker.name]
        changed = install_toolkit and bool(cards) and maker.prepare(host, cards, found.facts, check)
        facts["support"] = {**maker.support(host, cards, found.facts), "promised": changed and check}
        lacks_pigz = found.unpacks_with_pigz and not process.which("unpigz")
        if lacks_pigz and install_pigz and not check:
            os_packages.install("pigz")
        facts["lacks_pigz"], changed = lacks_pigz and not install_pigz, changed or (lacks_pigz and install_pigz)
    except Failure as failure:  # The hardware is still worth reporting.
        return {"facts": facts, "problems": [failure.problem]}
    return {"changed": changed, "facts": facts, "problems": []}
