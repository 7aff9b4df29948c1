"""Which of the host's folders a container sees, with every engine.

The rule: each folder at the top of the host's file system is there under its own name, but for the system's. Where the image runs
from somewhere inside one, as from /opt/conda, the same rule is applied to that folder's own folders.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .._engines.base import Mount
from .._system.looking import Found, is_within
from .._types import Bind

# These are always the image's or the engine's.
SYSTEM = re.compile(
    r"/(etc|s?bin|lib(32|64|x32)?|proc|sys|dev(?!/shm/)|\.torchyard[^/]*|\.singularity\.d|usr/(s?bin|lib\w*|share|include|src|local))(/.*)?",
    re.DOTALL,
)
# These hold the host's services, with their sockets and their mounts. Only what a command needs in them is shown, such as a home.
OF_SERVICES = re.compile(r"/(boot|run|snap|lost\+found|var/(lib|cache|log|spool|run|lock|mail|backups|local|opt|snap))")
NEVER_WHOLE = ("/", "/opt", "/usr", "/var", "/run", "/var/lib", "/var/run")
ELSEWHERE = "/workspace"  # for a working directory that cannot have its own name


@dataclass(frozen=True)
class Wish:
    """What one command needs of the host."""

    here: str | None = None  # the working directory
    needed: Sequence[str] = ()  # folders that it needs wherever they are, even if the site keeps the others out
    asked: Sequence[Mount] = ()  # with -B
    is_contained: bool = False  # whether it is to see nothing else, but for the site's pytorch_binds


@dataclass
class View:
    mounts: list[Mount]  # each before those inside it
    workdir: str
    home: str


@dataclass
class Walk:
    """Collects the mounts of one container."""

    look: Callable[[str, bool], Found | None]
    own: Sequence[str]  # the image's folders
    taken: Sequence[str] = ()  # where something else is mounted
    to_be_made: Sequence[str] = ()  # those of them that the host lacks. They must be made in the image, and not in a folder of the host.
    mounts: list[Mount] = field(default_factory=list)

    def _is_free(self, path: str) -> bool:
        return not SYSTEM.fullmatch(path) and path not in self.taken and not any(is_within(path, folder) for folder in self.own)

    def _fits_whole(self, path: str) -> bool:
        return path not in NEVER_WHOLE and not any(is_within(folder, path) for folder in (*self.own, *self.to_be_made))

    def show(self, path: str) -> None:
        """Apply the rule to a folder."""
        if not self._is_free(path) or OF_SERVICES.fullmatch(path):
            return
        is_whole = self._fits_whole(path)
        found = self.look(path, not is_whole)
        if found and found.is_open and is_whole:
            self.mounts.append(Mount(found.real, path, read_only=False))
        for name in found.names if found else []:
            self.show(os.path.join(path, name))

    def add(self, path: str) -> None:
        """Show one folder, unless something else is or leads there. Looking at it also wakes its automounter."""
        found = self.look(path, False)
        for form in dict.fromkeys([path, found.real]) if found and found.is_open else []:
            is_covered = any(is_within(form, target) for target in (*self.taken, *(mount.target for mount in self.mounts)))
            if found and not is_covered and self._is_free(form) and self._fits_whole(form):
                self.mounts.append(Mount(found.real, form, read_only=False))


def holder_of(path: str, mounts: Sequence[Mount]) -> Mount | None:
    """Return the innermost mount at or above a path in the container."""
    return max((mount for mount in mounts if is_within(path, mount.target)), key=lambda mount: len(mount.target), default=None)


def _shows_itself(path: str, mounts: Sequence[Mount], mounted_by_site: Sequence[str]) -> bool:
    """Tell whether the container has the host's folder under the same path. The site's own flags are trusted to do that."""
    holder = holder_of(path, mounts)
    if not holder:
        return any(is_within(path, target) for target in mounted_by_site)
    return holder.source == holder.target


def plan(wish: Wish, home: str, binds: list[Bind], mounted_by_site: Sequence[str], walk: Walk) -> View:
    """Return what a command sees. A site's folder may be absent on some nodes, and the engine would create it as root."""
    of_site = [Mount(bind["source"], bind["target"], bind["read_only"]) for bind in binds if walk.look(bind["source"], False)]
    placed = list({mount.target: mount for mount in (*of_site, *wish.asked)}.values())
    walk.taken = [*(mount.target for mount in placed), *mounted_by_site]
    essential = ["/tmp", "/var/tmp", home, *([wish.here] if wish.here else [])]
    outside = [target for target in walk.taken if not any(is_within(target, folder) for folder in essential if folder != "/")]
    walk.to_be_made = [target for target in outside if not walk.look(target, False)]

    if not wish.is_contained:
        walk.show("/")
        walk.add(home)
    for path in (*([wish.here] if wish.here else []), *wish.needed):
        walk.add(path)
    mounts = [*walk.mounts, *placed]

    workdir = wish.here or "/tmp"
    if wish.here and not _shows_itself(wish.here, mounts, mounted_by_site):
        workdir = ELSEWHERE
        others = [mount for mount in walk.mounts if not is_within(mount.target, ELSEWHERE)]
        placed = [*of_site, Mount(wish.here, ELSEWHERE, read_only=False), *wish.asked]
        mounts = [*others, *{mount.target: mount for mount in placed}.values()]
    # Without their home, programs still need a place for their caches. What they put there must not be thrown away.
    return View(sorted(mounts, key=lambda mount: mount.target.count("/")), workdir, workdir if wish.is_contained else home)
