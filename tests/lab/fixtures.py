"""The files that each release stored. lab.store writes those of a new format."""

import tarfile

from .cache import CHECKOUT
from .hpc import HUB

FOLDER = CHECKOUT / "tests/fixtures/first-release"
FORMATS = {1: FOLDER, 2: CHECKOUT / "tests/fixtures/format-2/site"}
LOGIN_SCRIPT = "/etc/profile.d/zz-torchyard.sh"


def moved(text, moves):
    for old, new in moves.items():
        text = text.replace(old, str(new))
    return text


def unpack(archive, folder, moves=None):
    """Unpack an archive into a folder, and return that. moves has the paths that its files and links name, and where each is now."""
    with tarfile.open(archive) as packed:
        for member in packed:
            path = folder / member.name
            if member.isdir():
                path.mkdir(parents=True, exist_ok=True)
            elif member.issym():
                path.symlink_to(moved(member.linkname, moves or {}))
            else:
                path.write_bytes(moved(packed.extractfile(member).read().decode("latin-1"), moves or {}).encode("latin-1"))
                path.chmod(member.mode)
    return folder


def hub_moves(hub):
    """The login script moves too, so that no test removes this machine's."""
    return {HUB: hub, LOGIN_SCRIPT: hub.parent / "login.sh"}


def unpack_hub(number, hub):
    return unpack(FORMATS[number] / "centre/hub.tar.gz", hub, hub_moves(hub))
