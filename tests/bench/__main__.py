"""Usage: python -m bench [NAME...]. Each figure is a ratio within one run. docs/reference/performance.md has the method."""

import sys
import tempfile
from multiprocessing import get_context
from pathlib import Path

from . import acceptance, controller, deployment, health, launcher, levels, mirror, spreading, width

ALL = (
    deployment.deployment,
    mirror.mirror_speed,
    mirror.mirror_memory,
    spreading.spreading,
    width.hundred_nodes,
    controller.stubbed_nodes,
    width.planning,
    acceptance.probe_rate,
    levels.level_times,
    levels.healthy_runs,
    acceptance.throttled_node,
    acceptance.report_size,
    health.capped_link,
    health.health_check,
    launcher.engine_start,
    launcher.module_start,
)
BENCHMARKS = {each.__name__: each for each in ALL}


def print_rows(benchmark):
    with tempfile.TemporaryDirectory() as folder:
        for work, measured, target, met in benchmark(Path(folder)):
            print(f"{work:<58}{measured:<50}  " + (f"{target}: {'met' if met else 'MISSED'}" if target else "-"), flush=True)


if __name__ == "__main__":
    print(f"{'WORK':<58}{'MEASURED':<52}TARGET", flush=True)
    for name in sys.argv[1:] or BENCHMARKS:
        # Linux counts a process's peak memory into that of each program it starts, so benchmarks must not share one.
        process = get_context("fork").Process(target=print_rows, args=[BENCHMARKS[name]])
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"The benchmark {name} failed.")
