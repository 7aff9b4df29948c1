"""The settings that a node keeps for its own checks, since those run without a controller."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from .._types import Membership


@dataclass(frozen=True)
class CheckSettings:
    """Each field is the variable of that name with pytorch_ before it, and has the same default."""

    vendor: str = "auto"
    require_accelerator: bool = False
    ignore_devices: list[str] = field(default_factory=list)
    ignore_checks: list[str] = field(default_factory=list)
    detect_timeout: int = 60
    metrics_dir: str = ""
    drain: bool = False
    drain_limit: float = 0.1
    node_label: str = ""

    @property
    def wants_action(self) -> bool:
        return self.drain or bool(self.metrics_dir or self.node_label)

    @classmethod
    def of(cls, membership: Membership | None) -> CheckSettings:
        stored = membership.get("settings", {}) if membership else {}
        return cls(**{each.name: stored[each.name] for each in dataclasses.fields(cls) if each.name in stored})


def to_store(settings: object) -> dict[str, Any]:
    """Return those of a node's settings that it must keep: the ones above, where they differ from their defaults."""
    defaults = dataclasses.asdict(CheckSettings())
    return {name: getattr(settings, name) for name, default in defaults.items() if getattr(settings, name) != default}
