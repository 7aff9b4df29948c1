"""The files that each release stored. lab.store writes those of a new format."""

import json
import tarfile

from .cache import CHECKOUT
from .hpc import HUB

FOLDER = CHECKOUT / "tests/fixtures/first-release"
FORMATS = {1: FOLDER, 2: CHECKOUT / "tests/fixtures/format-2/site"}
# The images hold two small files, so that a bundle of them can be committed. The node lends them a system and PyTorch.
LENT = [f"--volume={folder}:{folder}:ro" for folder in ("/bin", "/lib", "/lib64", "/usr", "/opt/conda")]
SETTINGS = {
    1: {"pytorch_engine_args": LENT, "pytorch_images": {"cpu": "docker.io/lab/compat:1"}},
    2: {
        "pytorch_engine_args": LENT,
        "pytorch_versions": {name: {"images": {"cpu": f"docker.io/lab/{name}:1"}} for name in ("stable", "next")},
        "pytorch_default_version": "stable",
    },
}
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
            else:  # A hard link becomes a copy.
                path.write_bytes(moved(packed.extractfile(member).read().decode("latin-1"), moves or {}).encode("latin-1"))
                path.chmod(member.mode)
    return folder


def hub_moves(hub):
    """The login script moves too, so that no test removes this machine's."""
    return {HUB: hub, LOGIN_SCRIPT: hub.parent / "login.sh"}


def unpack_hub(number, hub):
    return unpack(FORMATS[number] / "centre/hub.tar.gz", hub, hub_moves(hub))


def read(number, name):
    return json.loads((FORMATS[number] / name).read_text())


def default_pin(number):
    """Return the stored lock file's entry for the image that users get by default."""
    lock = read(number, "state/lock.json")
    [entry] = (lock["versions"]["stable"] if number > 1 else lock)["images"].values()
    return entry


def node_states(number):
    """Return the file of each node's state."""
    return {"compat": FOLDER / "node-state.json"} if number == 1 else {path.stem: path for path in FORMATS[number].glob("nodes/*.json")}


def lost(stored, now, where=""):
    """Return the places where a stored document has a value that is gone or changed now. Keys may have been added."""
    if isinstance(stored, dict) and isinstance(now, dict):
        return [place for key, value in stored.items() for place in lost(value, now.get(key, ...), f"{where}/{key}")]
    if isinstance(stored, list) and isinstance(now, list) and len(stored) == len(now):
        return [place for index, pair in enumerate(zip(stored, now)) for place in lost(*pair, f"{where}/{index}")]
    return [] if stored == now else [where]
