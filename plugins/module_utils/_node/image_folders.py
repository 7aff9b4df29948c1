"""Which folders an image needs for itself. The image is asked once after each boot, since that takes as long as a start."""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from typing import NamedTuple

from .._engines.base import Container, Engine, Mount
from .._engines.known import engine_of
from .._system import probing, process
from .._system.caller import Caller
from .._system.reference import short_digest
from .._types import Deployment
from .state import build_of

ROOTS_ANSWERS = "/run/torchyard-images"
USERS_ANSWERS = "/tmp/torchyard-images-{uid}"
TIMEOUT = 60


class ImageFolders(NamedTuple):
    own: list[str]  # those that it runs from
    writable: list[str]  # those that its entry point writes to


UNKNOWN = ImageFolders(["/opt", "/usr"], [])


def _is_owned_by(folder: str, uid: int) -> bool:
    status = os.lstat(folder)
    return status.st_uid == uid and not status.st_mode & 0o022


def _recall(folder: str, uid: int, name: str) -> ImageFolders | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        if _is_owned_by(folder, uid):
            with open(f"{folder}/{name}", encoding="utf-8") as stream:
                return ImageFolders(*json.load(stream))
    return None


def _remember(folder: str, name: str, found: ImageFolders) -> None:
    """Keep an answer, if the folder can be had. Several starts may do so at once."""
    with contextlib.suppress(OSError):
        os.makedirs(folder, 0o755, exist_ok=True)
        if _is_owned_by(folder, os.geteuid()):
            draft = f"{folder}/{name}.{os.getpid()}"
            with open(draft, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o644)) as stream:
                json.dump(found, stream)
            os.replace(draft, f"{folder}/{name}")


def _ask(deployment: Deployment, engine: Engine, who: Caller, scripts_folder: str) -> ImageFolders | None:
    """Start the image without devices or folders. One that fails to start gives no answer, and its real start will say why."""
    from .._vendors.base import without_devices  # only here, since every import delays every start

    image, spec = deployment["image"]["local_reference"], without_devices(deployment["spec"])
    mounts = [Mount(scripts_folder, probing.MOUNT, read_only=True)]
    container = Container(image, ["python3", "-s", f"{probing.MOUNT}/own_folders.py"], mounts=mounts, sealed=engine.uses_hub)
    argv, env = engine.run_argv(spec, container), engine.run_env(container, {"PATH": process.search_path()})
    outcome = process.run_as(who if engine.uses_hub else None, argv, TIMEOUT, env)
    for answer in probing.parse(outcome.stdout):
        entry = [os.path.dirname(word) for word in engine.entrypoint_of(image) if os.path.isabs(word) and os.path.normpath(word) == word]
        return ImageFolders([folder for folder in (*answer["own"], *entry) if folder.strip("/")], answer["writable"])
    return None


def of(deployment: Deployment, who: Caller, scripts_folder: str) -> ImageFolders:
    """Return the folders of a deployment's image."""
    engine, image, uid = engine_of(deployment["engine"]), deployment["image"], os.geteuid()
    if not engine.mounts_folders:
        return UNKNOWN
    name = f"{engine.name}-{short_digest(build_of(image))}-{zlib.crc32(os.fsencode(image['local_reference']))}"
    own_answers = USERS_ANSWERS.format(uid=uid) if uid else ROOTS_ANSWERS
    found = _recall(ROOTS_ANSWERS, 0, name) or _recall(own_answers, uid, name)
    if not found and engine.may_run():
        found = _ask(deployment, engine, who, scripts_folder)
        if found:
            _remember(own_answers, name, found)
    return found or UNKNOWN
