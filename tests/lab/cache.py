"""Where the lab keeps things, and the rule that slow things are built once."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("TORCHYARD_CACHE", "/var/cache/torchyard"))
# Each worker of pytest-xdist has a lab of its own: gw0 has lab 0, which is also the one for everything else, and gw1 has lab 1.
LAB = os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")
RUNTIME = Path(f"/run/torchyard-lab-{LAB}")
SCRATCH = CACHE / f"scratch-{LAB}"  # It lasts until the lab stops.


def say(text):
    print(f"lab: {text}", file=sys.stderr, flush=True)


def sh(*argv, timeout=1800, **options):
    """Run a command and return its output. A failure shows all that it printed. The limit allows for large builds."""
    words = [str(word) for word in argv]
    done = subprocess.run(words, capture_output=True, text=True, check=False, timeout=timeout, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def cached(name, recipe, build):
    """Return the folder that build(folder) filled. A new recipe builds it again."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    marker = folder / ".complete"
    if marker.exists():
        return folder
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another lab, or another thread, may be building it.
        if not marker.exists():
            say(f"building {name} (once)")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            build(folder)
            marker.touch()
    return folder
