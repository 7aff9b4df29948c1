"""What Apptainer and plain Python environments have in common: the image is a path in the hub, and the host's /dev is in view."""

from __future__ import annotations

import os

from .._problems import Failure
from .._system.numbers import Record
from .._system.reference import Address
from .base import Container, Engine


class HostedEngine(Engine):
    uses_hub = True

    def describe_hub(self, options: Record) -> None:
        self.facts.update(store=os.path.expanduser(options["hub"]), gpu_method="host", runtimes=[])

    def trust_files(self, registry: Address, ca: str | None) -> dict[str, str]:
        return {}

    def may_run(self) -> bool:
        return True

    def image_id(self, name: str) -> str | None:
        return name if os.path.isabs(name) and os.path.exists(name) else None

    def require(self, reference: str) -> None:
        if not self.image_id(reference):
            raise Failure("hub_unshared", f"{reference} was built in the hub, but this node does not see it")

    def pull(self, reference: str, registry: Address, auth: str | None, timeout: float) -> None:
        self.require(reference)

    def remove_image(self, name: str) -> None:
        """The hub is cleaned as a whole, since other nodes use the same file."""

    def remove_container(self, name: str) -> None:
        """There is only a process, which ended with the command."""

    def adapt(self, spec: Record) -> Record:
        """Every device stays in view, so a variable selects them, and by their numbers on the node where they have no name."""
        units = [unit if unit["selector"] else {**unit, "selector": str(unit["number"]), "by_number": True} for unit in spec["units"]]
        hidden = {spec["selector_variable"]: ""} if spec["selector_variable"] else {}
        return {**spec, "units": units, "env_without_devices": hidden}

    @staticmethod
    def assignments(spec: Record, container: Container) -> list[str]:
        """As arguments of env(1), which unlike Apptainer's --env takes any text as it is."""
        variable, values = spec["selector_variable"], dict(spec["env"])
        if variable:
            values[variable] = ",".join(unit["selector"] for unit in spec["units"])
        return [f"{name}={value}" for name, value in {**values, "PYTHONNOUSERSITE": "1", **container.env}.items() if value is not None]
