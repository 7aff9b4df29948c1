"""Usage: python -m areas all | AREA...

Runs the areas in turn, each in two labs at once, and lists their times. The labs are fresh at the start, and stopped at the end.
With "all", the histories run beside the other areas, on the time that those leave idle.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time

from . import needs
from .table import AREAS, folder_of

WORKERS = ("gw0", "gw1")
PYTEST = ["pytest", f"--numprocesses={len(WORKERS)}", "--dist=loadgroup", "--durations=5"]
LAB = [sys.executable, "-m", "lab"]
# Where Linux shares the cores among sessions first, chrt alone would change nothing.
WITH_LOW_PRIORITY = ["sh", "-c", 'test ! -e /proc/self/autogroup || echo 13 >/proc/self/autogroup; exec chrt --idle 0 "$@"', "sh"]


def command_of(name):
    if name == "histories":
        return [*PYTEST, "-m", "histories", "tests/flow"]
    if name == "molecule":
        return [*LAB, "exec", "molecule", "test", "--all"]
    return [*PYTEST, folder_of(name)]


def stop_labs():
    for worker in WORKERS:
        subprocess.run([*LAB, "down"], env={**os.environ, "PYTEST_XDIST_WORKER": worker}, check=True)


def announce(name):
    print(f"\n{f' {name} ':#^80}", flush=True)


def run(name):
    """Return whether the area passed, and how many seconds it took."""
    announce(name)
    start = time.monotonic()
    return subprocess.run(command_of(name), check=False).returncode == 0, time.monotonic() - start


@contextlib.contextmanager
def in_the_background(name):
    """Start an area that needs no lab. Gives a function that waits for it, and returns whether it passed and the seconds of that wait."""
    with tempfile.TemporaryFile("w+") as output:
        argv = [*WITH_LOW_PRIORITY, *command_of(name)]
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, start_new_session=True)

        def finish():
            announce(name)
            start = time.monotonic()
            passed = process.wait() == 0
            output.seek(0)
            print(output.read())
            return passed, time.monotonic() - start

        try:
            yield finish
        finally:
            if process.poll() is None:  # Ctrl-C does not reach its session.
                os.killpg(process.pid, signal.SIGTERM)
                process.wait()


def run_all():
    with in_the_background("histories") as finish_histories:
        results = {name: run(name) for name in AREAS if name != "histories"}
        return {**results, "histories": finish_histories()}


def main(*names):
    everything = names == ("all",)
    if not everything and (not names or set(names) - set(AREAS)):
        sys.exit(f"{__doc__}\nThe areas are: {', '.join(AREAS)}")
    for name in AREAS if everything else names:
        needs.for_area(name)
    stop_labs()
    try:
        results = run_all() if everything else {name: run(name) for name in names}
    finally:
        stop_labs()
    results["all of these"] = all(passed for passed, _ in results.values()), sum(seconds for _, seconds in results.values())
    print()
    for name, (passed, seconds) in results.items():
        print(f"{name:14}{'passed' if passed else 'FAILED':8}{seconds / 60:5.1f} min")
    sys.exit(not results["all of these"][0])


main(*sys.argv[1:])
