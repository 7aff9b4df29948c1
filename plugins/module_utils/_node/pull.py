"""Makes a node trust the registry and hold an image, by digest."""

from __future__ import annotations

from pathlib import Path

from .._engines.known import engine_of
from .._system import background, disks, fileio, transfer
from .._system.host import Host
from .._system.numbers import Record, size_text
from .._system.reference import parse_address
from . import state as node_state


def _is_foreign(path: str, state: Record) -> bool:
    """A hosts.toml that the site wrote for its own registry stays as it is."""
    return path not in state["files"] and path.endswith("hosts.toml") and Path(path).exists() and "Torchyard" not in Path(path).read_text()


def _narrate(image: Record, store: str) -> None:
    """By the store's growth: no engine reports unpacking, which takes longest."""

    def free() -> int:
        return int(disks.describe(Host(), store)["free_bytes"])

    before, size = free(), size_text(sum(layer["size"] for layer in image["layers"]))
    background.doing(lambda: f"Pulling {image['name']} ({size} compressed): {size_text(max(0, before - free()))} written")


def pull(check: bool, engine: Record, image: Record, registry: Record, timeout: float, retries: int) -> Record:
    tool, reference = engine_of(engine), image["local_reference"]
    address = parse_address(registry["address"], "The registry's address")
    state = node_state.load()
    files = {path: text for path, text in tool.trust_files(address, registry["ca"]).items() if not _is_foreign(path, state)}
    # Recorded before they exist, so that an interrupted run leaves nothing unaccounted for.
    state["files"] += files
    state["images"][node_state.image_key(engine, reference)] = {**image, "engine": engine}
    changed = node_state.save(state, check)
    for path, text in files.items():
        changed |= fileio.write(Path(path), text, check=check)
    missing = not tool.image_id(reference)
    if missing and not check:
        _narrate(image, engine["store"])
        transfer.with_retries(lambda: tool.pull(reference, address, registry["auth"], timeout), retries)
    return {"changed": changed or missing, "pulled": missing, "problems": [] if check else tool.protect(reference)}
