"""What Apptainer and plain Python environments have in common.

The image is a path in the hub, and the host's /dev is in view.
"""

from __future__ import annotations

import os

from .._problems import Failure
from .._system import probing
from .._system.reference import Address
from .._types import LaunchSpec, Unit
from .base import Engine
from .records import Container, EngineOptions


class HostedEngine(Engine):
    uses_hub = True

    def examine(self, options: EngineOptions) -> None:
        self.facts["store"] = os.path.expanduser(options.hub or "")
        self.facts["gpu_method"] = "host"
        self.facts["runtimes"] = []

    def may_run(self) -> bool:
        return True

    def image_id(self, name: str) -> str | None:
        return name if os.path.isabs(name) and os.path.exists(name) else None

    def require(self, reference: str) -> None:
        """Raise hub_unshared unless this node sees the file or folder."""
        if not self.image_id(reference):
            raise Failure("hub_unshared", f"{reference} was built in the hub, but this node does not see it")

    def pull(self, reference: str, registry: Address, auth: str | None, timeout: float) -> None:
        """Copy nothing, and only make sure that the node sees the hub."""
        self.require(reference)

    def remove_image(self, name: str) -> None:
        """Do nothing. The hub is cleaned as a whole, since other nodes use the same file."""

    def remove_container(self, name: str) -> None:
        """Do nothing. There is only a process, which ended with the command."""

    def entrypoint_of(self, image: str) -> list[str]:
        return []

    def adapt(self, spec: LaunchSpec) -> LaunchSpec:
        """Give every unit a selector, since all devices stay in view and only a variable can choose among them.

        A unit without a name is selected by its number on the node.
        """
        units: list[Unit] = []
        for unit in spec["units"]:
            if unit["selector"]:
                units.append(unit)
            else:
                units.append({**unit, "selector": str(unit["number"]), "by_number": True})
        hide_all = {spec["selector_variable"]: ""} if spec["selector_variable"] else {}
        return {**spec, "units": units, "env_without_devices": hide_all}

    @staticmethod
    def assignments(spec: LaunchSpec, container: Container) -> list[str]:
        """Return the variables as arguments of env(1), which unlike Apptainer's --env takes any text as it is."""
        values: dict[str, str | None] = dict(spec["env"])
        if spec["selector_variable"]:
            selectors = [unit["selector"] for unit in spec["units"] if unit["selector"]]
            values[spec["selector_variable"]] = ",".join(selectors)
            values.update(probing.selection(spec, spec["units"]))
        values["PYTHONNOUSERSITE"] = "1"
        values.update(container.env)
        return [f"{name}={value}" for name, value in values.items() if value is not None]
