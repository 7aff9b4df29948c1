"""Whether nodes can get at our registry: its port must be free, and its host's firewall open."""

from __future__ import annotations

from ...module_utils._problems import Failure
from .._settings.groups import RegistrySettings
from .._state.run import Run
from . import results
from .mirror_host import on_mirror_host
from .step import FleetAction


def require_free_ports(action: FleetAction, run: Run) -> None:
    """Raise if another program has a port of our registry, before the run changes anything.

    Once a node runs an image from that address, the port is ours, and the run is spared the question.
    """
    address = run.registry["address"]
    running = [node.active["image"]["local_reference"] for node in run.nodes.values() if node.active]
    if run.has_site_registry or any(reference.startswith((f"{address}/", "/")) for reference in running):
        return
    settings = action.settings.read(RegistrySettings)
    arguments = {"address": address.rpartition(":")[0], "port": settings.registry_port, "push_port": settings.registry_push_port}
    try:
        failure = results.failure_of(action.call("_registry_ports", arguments))
    except Failure:  # The steps that need the host say that it is down.
        return
    if failure and failure["code"] == "registry_failed":
        raise Failure.of(on_mirror_host(run, failure))


def note_firewall(run: Run, served: results.WithWarnings | None) -> None:
    """Keep the registry's warning for nodes that then cannot pull. A rule that we cannot read may let them in after all."""
    run.closed_port = next((each for each in (served or {}).get("problems", []) if each["code"] == "port_closed"), None)
    if run.closed_port and run.check_mode and any(not each.has_image(each.image.local_reference) for each in run.ready_versions()):
        run.problems.append(run.closed_port)
