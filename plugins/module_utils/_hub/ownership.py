"""The hub's list of what Torchyard made there, and for which clusters. Nothing else in it is overwritten or removed."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from .._problems import Failure
from .._system import fileio, trust
from .._system.host import Host
from .._system.shapes import Shape
from . import layout, lookup

LIST = ".torchyard-hub.json"
CONDA_CACHE = ".cache"
PACKAGES = "packages"  # what bundles have brought
IMPORTED = "imported"  # the locks of those bundles
HOME = "home"  # stands for the cluster, in a hub that is a user's own
# What we would overwrite, and so refuse to find in a folder without the mark.
OURS = ("README.md", "jobs", "launcher", "modulefiles/pytorch", "nodes", "releases", layout.NAMES, CONDA_CACHE)
# Each entry of these folders is a folder that is listed as a whole.
OF_FOLDERS = ("envs", "launcher", "nodes", PACKAGES, "releases")
FIRST_RELEASE_FILES = (
    "README.md", CONDA_CACHE, "modulefiles/pytorch/.version", "jobs/train_example.py", "jobs/check.slurm", "jobs/train.slurm",
    "jobs/multinode.slurm", "jobs/check.sge", "jobs/train.sge",
)  # fmt: skip

Owners = dict[str, list[str]]  # path -> the clusters that use it; none for what the first release made


def entry_for(path: str) -> str:
    """Return the path under which a file is listed."""
    parts = PurePosixPath(path).parts
    return "/".join(parts[:2]) if parts[0] in OF_FOLDERS else path


def _made_by_first_release(hub: Path) -> Owners:
    """It kept no list, but its releases name their builds, and its environments have a record each."""
    paths = list(FIRST_RELEASE_FILES)
    for release in lookup.releases(hub):
        name, kind = release["name"], release["kind"]
        paths += [f"releases/{name}", f"nodes/{kind}", f"modulefiles/pytorch/{name}", f"modulefiles/pytorch/{kind}"]
        paths += [f"images/{os.path.basename(build['local_reference'])}" for build in release["builds"].values()]
    for pattern in (f"envs/*/{layout.ENVIRONMENT_RECORD}", "launcher/*/container"):
        paths += [str(path.parent.relative_to(hub)) for path in hub.glob(pattern)]
    if str(hub) in Host().read(layout.PROFILE):
        paths.append(layout.PROFILE)
    return {path: [] for path in paths if os.path.lexists(hub / path)}


def owners(hub: Path) -> Owners:
    stored = layout.read(hub / LIST)
    if not stored:
        return _made_by_first_release(hub) if (hub / layout.MARK).exists() else {}
    if not Shape(Owners).fits(stored.get("paths")):
        raise Failure("bad_file", f'{hub / LIST}: "paths" is damaged')
    return dict(stored["paths"])


@dataclass(frozen=True)
class Claims:
    """One cluster's changes to the list. Check mode stores none."""

    hub: Path
    cluster: str
    owners: Owners
    check: bool

    def save(self) -> None:
        fileio.write(self.hub / LIST, layout.text({"paths": self.owners}), check=self.check)

    def is_foreign(self, path: str) -> bool:
        """The login script lies outside the hub, and has our name in its own."""
        return path != layout.PROFILE and entry_for(path) not in self.owners and os.path.lexists(self.hub / entry_for(path))

    def claim(self, *paths: str) -> None:
        """List paths as this cluster's. It comes before they are made, so that an interruption leaves nothing unlisted."""
        taken = [path for path in paths if self.is_foreign(path)]
        if taken:
            raise Failure("foreign_data", f"{self.hub / entry_for(taken[0])} is somebody else's", "Move it away, or rename it.")
        for path in map(entry_for, paths):
            self.owners[path] = sorted({*self.owners.get(path, []), self.cluster})
        self.save()

    def give_up(self, path: str) -> bool:
        """Take this cluster off a path. Return whether that leaves it to nobody, so that it may be removed."""
        if path not in self.owners:
            return False
        self.owners[path] = [cluster for cluster in self.owners[path] if cluster != self.cluster]
        return not self.owners[path]


def _require_own(hub: Path, paths: Iterable[Path], is_to_be_made: bool) -> None:
    """Keep root out of a hub that others can write. A build runs what it finds there, and a link would lead a write anywhere."""
    if os.geteuid() != 0:
        return
    for path in paths:
        weak = trust.weak_spot(str(path), is_to_be_made)
        if weak:
            raise Failure("hub_untrusted", f"Root does not work in the hub {hub}, since others can write {weak}")


@contextlib.contextmanager
def changing(hub: Path, cluster: str, check: bool) -> Iterator[Claims]:
    """Mark the hub as ours and hold its lock, with a umask that lets everybody read what is made.

    Check mode only refuses a folder that is somebody else's.
    """
    _require_own(hub, [hub, hub / layout.MARK, hub / LIST], is_to_be_made=not hub.exists())
    inside = [*OURS, *OF_FOLDERS, IMPORTED, "images", "existing", *owners(hub)] if hub.exists() else []
    _require_own(hub, [hub / path for path in inside if path != layout.PROFILE], is_to_be_made=False)
    taken = [name for name in OURS if os.path.lexists(hub / name)]
    if taken and not (hub / layout.MARK).exists():
        message = f"pytorch_hub names {hub}, which has somebody else's {', '.join(taken)}"
        raise Failure("bad_setting", message, "Name a new folder.")
    if check:
        yield Claims(hub, cluster, owners(hub), check)
        return
    os.umask(0o022)
    with contextlib.suppress(OSError):  # Writing the mark then says why.
        fileio.make_folder(hub)
    _require_own(hub, [hub], is_to_be_made=False)  # In a folder such as /tmp, somebody else may have made it first.
    fileio.write(hub / layout.MARK, "")
    with fileio.locked(hub / layout.MARK, os.O_WRONLY, is_optional=True):
        yield Claims(hub, cluster, owners(hub), check)
