"""What an engine is given, and what it tells of its images."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True)
class EngineOptions:
    """The admin's settings for finding an engine. Each engine reads only its own, and empty means not set."""

    namespace: str | None = None  # containerd's
    address: str | None = None  # of containerd's socket
    hub: str | None = None
    apptainer_program: str | None = None
    for_pods: bool = False  # whether images go where kubelet finds them, unless a setting says otherwise


class Mount(NamedTuple):
    """A folder of the host that a container sees."""

    source: str
    target: str
    read_only: bool
    follows_host: bool = False  # whether what the host mounts inside it later appears too, as an automounter needs


@dataclass
class Container:
    """One run of an image. What the hardware needs is in the launch spec instead."""

    image: str
    command: Sequence[str]
    name: str | None = None
    mounts: Sequence[Mount] = ()  # each before those inside it
    sealed: bool = False  # whether it can write only to its mounts and to /tmp, and has no home unless that is one of them
    writable: Sequence[str] = ()  # folders of a sealed image that its entry point writes to
    env: Mapping[str, str | None] = field(default_factory=dict)  # None passes the caller's value on, outside argv
    workdir: str | None = None
    user: str | None = None
    entrypoint: str | None = None
    host_network: bool = False
    stdin: bool = False
    terminal: bool = False
    prints_to_caller: bool = False  # whether its output is for the launcher's caller, and not for our own code to read


class StoredImage(NamedTuple):
    """An image in an engine's store, whoever put it there."""

    id: str  # as image_id returns it
    names: frozenset[str]  # in full, with a tag or a digest
    layers: frozenset[str]  # as chain_ids returns them


def chain_ids(diff_ids: Sequence[str]) -> frozenset[str]:
    """Return the ids of an image's unpacked layers. Each depends on those below it, so images share only their lowest layers."""
    chain: list[str] = []
    for diff_id in diff_ids:
        chain.append(f"sha256:{hashlib.sha256(f'{chain[-1]} {diff_id}'.encode()).hexdigest()}" if chain else diff_id)
    return frozenset(chain)
