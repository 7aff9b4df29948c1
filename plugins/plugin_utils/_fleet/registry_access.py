"""Whether nodes can get at our registry: its ports must be free."""

from __future__ import annotations

from ...module_utils._problems import Failure
from .._settings.groups import RegistrySettings
from .._state.run import Run
from . import modules
from .mirror_host import on_mirror_host
from .outcomes import failure_of
from .play import Play


def require_free_ports(play: Play, run: Run) -> None:
    """Raise if another program has a port of our registry, before the run changes anything.

    Once a node runs an image from that address, the port is ours, and the run is spared the question.
    """
    address = run.registry.endpoint["address"]
    running = [node.active["image"]["local_reference"] for node in run.nodes.values() if node.active]
    if run.registry.is_sites or any(reference.startswith((f"{address}/", "/")) for reference in running):
        return
    settings = play.settings.read(RegistrySettings)
    arguments = {"address": address.rpartition(":")[0], "port": settings.registry_port, "push_port": settings.registry_push_port}
    failure = failure_of(play.call(modules.REGISTRY_PORTS, arguments))
    if failure and failure["code"] == "registry_failed":  # If the host is down, the steps that need it say so.
        raise Failure.of(on_mirror_host(run, failure))
