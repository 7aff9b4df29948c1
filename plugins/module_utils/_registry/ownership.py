"""Says whose the registry's storage is, and whose the images in it are."""

from __future__ import annotations

import contextlib
import pwd
from pathlib import Path

from .._problems import Failure
from .._system import fileio
from .._system.ledger import Ledger
from .._system.reference import is_mirror_tag
from . import service
from .storage import Storage


def data_folder(storage: str) -> Path:
    """Return Distribution's own subtree. The rest of storage may hold other things."""
    return Path(storage, "docker/registry")


def mark_path(storage: str) -> Path:
    return data_folder(storage) / ".torchyard-registry"


def ledger_of(storage: str) -> Ledger:
    return Ledger(Path(storage, "torchyard-clusters"))


def is_ours(storage: str) -> bool:
    """Tell whether we made the storage. The first release left no mark, but gave it to our user."""
    with contextlib.suppress(KeyError, OSError):
        return mark_path(storage).exists() or data_folder(storage).stat().st_uid == pwd.getpwnam(service.USER).pw_uid
    return False


def require_ours_or_empty(storage: str) -> None:
    if not is_ours(storage) and any(path.is_file() for path in data_folder(storage).rglob("*")):
        remedy = (
            "Set pytorch_registry_storage to a new folder, or use that registry as it is with pytorch_registry. "
            f"If Torchyard did make this one, create the empty file {mark_path(storage)}."
        )
        raise Failure("foreign_data", f"{data_folder(storage)} holds the images of another registry", remedy)


def mark(storage: str, check: bool) -> bool:
    """Mark the storage as ours. Return whether it was not yet."""
    return not mark_path(storage).exists() and fileio.write(mark_path(storage), "", check=check)


def mirrored(storage: str) -> list[str]:
    """Return path@digest of the images that have no tag but image_mirror's. Any other is somebody's, whoever claims it."""
    manifests = Storage(storage).manifests()
    return [f"{path}@{digest}" for (path, digest), tags in manifests.items() if tags and all(is_mirror_tag(tag, digest) for tag in tags)]


def removable(storage: str, cluster: str, given_up: set[str]) -> list[str]:
    """Return those of the images which a cluster gives up that nobody else claims."""
    claimed = {image for record in ledger_of(storage).others(cluster) for image in record["images"]}
    return sorted(given_up.intersection(mirrored(storage)) - claimed)
