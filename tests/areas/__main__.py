"""Usage: python -m areas all | AREA...

Runs the areas, and lists their times. Their tests share two labs, which are fresh at the start and stopped at the end.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from xml.etree import ElementTree

from . import needs
from .table import AREAS, folder_of

WORKERS = ("gw0", "gw1")
PYTEST = ["pytest", f"--numprocesses={len(WORKERS)}", "--dist=loadgroup", "--durations=10"]
LAB = [sys.executable, "-m", "lab"]
MOLECULE = [*LAB, "exec", "molecule", "test", "--all"]
HISTORIES = [*PYTEST, "-m", "histories", "tests/flow"]
# Where Linux shares the cores among sessions first, chrt alone would change nothing.
ON_IDLE_TIME = ["sh", "-c", 'test ! -e /proc/self/autogroup || echo 16 >/proc/self/autogroup; exec chrt --idle 0 "$@"', "sh"]


def stop_labs(names):
    if names == ["cuda"]:  # It starts none.
        return
    for worker in WORKERS:
        subprocess.run([*LAB, "down"], env={**os.environ, "PYTEST_XDIST_WORKER": worker}, check=True)


def announce(title):
    print(f"\n{f' {title} ':#^80}", flush=True)


def wait_for(process):
    """Return whether it passed, and how many seconds we waited."""
    start = time.monotonic()
    return process.wait() == 0, time.monotonic() - start


@contextlib.contextmanager
def histories_in_the_background():
    """Start the histories, which need no lab. Gives a function that waits for the rest of them."""
    with tempfile.TemporaryFile("w+") as output:
        argv = [*ON_IDLE_TIME, *HISTORIES]
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, start_new_session=True)

        def finish():
            announce("histories")
            result = wait_for(process)
            output.seek(0)
            print(output.read())
            return result

        try:
            yield finish
        finally:
            if process.poll() is None:  # Ctrl-C does not reach its session.
                os.killpg(process.pid, signal.SIGTERM)
                process.wait()


def run_folders(names):
    """Run these areas in one pytest, so that no lab waits for the other at an area's end. Returns its verdict, and each area's result."""
    announce("lab tests")
    with tempfile.NamedTemporaryFile(suffix=".xml") as report:
        passed, _seconds = wait_for(subprocess.Popen([*PYTEST, f"--junitxml={report.name}", *map(folder_of, names)]))
        cases = ElementTree.parse(report.name).findall(".//testcase")
    results = {}
    for name in names:
        own = [case for case in cases if case.get("classname", "").startswith(folder_of(name).replace("/", "."))]
        has_failed = not own or any(part.tag in ("failure", "error") for case in own for part in case)
        results[name] = not has_failed, sum(float(case.get("time")) for case in own) / len(WORKERS)
    return passed, results


def run_in_the_labs(names):
    """Return whether all passed, and for each area whether it passed and its seconds."""
    passed, results = True, {}
    if "molecule" in names:
        announce("molecule")
        results["molecule"] = wait_for(subprocess.Popen(MOLECULE))
    if folders := [name for name in names if name not in ("molecule", "histories")]:
        passed, of_folders = run_folders(folders)
        results.update(of_folders)
    return passed, results


def run(names):
    if names == ["histories"]:
        return True, {"histories": wait_for(subprocess.Popen(HISTORIES))}
    if "histories" not in names:
        return run_in_the_labs(names)
    with histories_in_the_background() as finish_histories:
        passed, results = run_in_the_labs(names)
        return passed, {**results, "histories": finish_histories()}


def main(names):
    names = list(AREAS) if names == ["all"] else names
    if not names or set(names) - set(AREAS):
        sys.exit(f"{__doc__}\nThe areas are: {', '.join(AREAS)}")
    for name in names:
        needs.for_area(name)
    stop_labs(names)
    start = time.monotonic()
    try:
        has_passed, results = run(names)
    finally:
        stop_labs(names)
    results["all of these"] = has_passed and all(passed for passed, _ in results.values()), time.monotonic() - start
    print()
    for name, (passed, seconds) in results.items():
        print(f"{name:14}{'passed' if passed else 'FAILED':8}{seconds / 60:5.1f} min")
    sys.exit(not results["all of these"][0])


main(sys.argv[1:])
