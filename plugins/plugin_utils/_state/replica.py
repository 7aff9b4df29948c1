"""What the controller knows of one replica of the registry during a run."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field

from ...module_utils._types import Endpoint, Problem
from .._settings.groups import RegistrySettings

# A replica starts unseen. It ends whole or failed, except in check mode.
UNSEEN, NEEDS_PROGRAM, LACKING, WHOLE, FAILED = "unseen", "needs_program", "lacking", "whole", "failed"


@dataclass(frozen=True)
class Visit:
    """What a replica is to do in this round."""

    fill: bool = False
    source: str | None = None  # the replica to copy from; None for the first registry
    scrub: bool = False
    job: str = field(default_factory=lambda: secrets.token_hex(8), compare=False)  # names the work on the replica


@dataclass
class Replica:
    host: str
    settings: RegistrySettings  # with its own address
    state: str = UNSEEN
    visit: Visit | None = None
    to_clean: dict[str, object] | None = None  # the options for that
    ca_cert: str | None = None
    platform: str = ""
    closed_port: Problem | None = None  # what it has said of its firewall
    has_failed_to_fill: bool = False  # Its second and last try is from the first registry.
    is_suspect: bool = False  # Somebody could not download from it, and it has not been read through since.
    was_scrubbed: bool = False

    @property
    def address(self) -> str:
        return f"{self.settings.registry_address}:{self.settings.registry_port}"

    @property
    def endpoint(self) -> Endpoint:
        return {"address": self.address, "ca_cert": self.ca_cert}

    @property
    def can_serve(self) -> bool:
        return self.state == WHOLE and not self.is_suspect
