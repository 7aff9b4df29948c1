"""Usage: python -m areas all | AREA...

Runs the areas in turn, each in two labs at once, and lists their times. The labs are fresh at the start, and stopped at the end.
"""

import os
import subprocess
import sys
import time

from . import needs
from .table import AREAS, folder_of

WORKERS = ("gw0", "gw1")
PYTEST = ["pytest", f"--numprocesses={len(WORKERS)}", "--dist=loadgroup", "--durations=5"]
LAB = [sys.executable, "-m", "lab"]


def command_of(name):
    if name == "histories":
        return [*PYTEST, "-m", "histories", "tests/flow"]
    if name == "molecule":
        return [*LAB, "exec", "molecule", "test", "--all"]
    return [*PYTEST, folder_of(name)]


def stop_labs():
    for worker in WORKERS:
        subprocess.run([*LAB, "down"], env={**os.environ, "PYTEST_XDIST_WORKER": worker}, check=True)


def run(name):
    """Return whether the area passed, and how many seconds it took."""
    print(f"\n{f' {name} ':#^80}", flush=True)
    start = time.monotonic()
    return subprocess.run(command_of(name), check=False).returncode == 0, time.monotonic() - start


def main(*names):
    names = list(AREAS) if names == ("all",) else names
    if not names or set(names) - set(AREAS):
        sys.exit(f"{__doc__}\nThe areas are: {', '.join(AREAS)}")
    for name in names:
        needs.for_area(name)
    stop_labs()
    try:
        results = {name: run(name) for name in names}
    finally:
        stop_labs()
    results["all of these"] = all(passed for passed, _ in results.values()), sum(seconds for _, seconds in results.values())
    print()
    for name, (passed, seconds) in results.items():
        print(f"{name:14}{'passed' if passed else 'FAILED':8}{seconds / 60:5.1f} min")
    sys.exit(not results["all of these"][0])


main(*sys.argv[1:])
