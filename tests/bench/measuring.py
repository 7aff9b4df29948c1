"""What the benchmarks share. Each benchmark yields rows of (work, measured, target, met)."""

import collections
import os
import re
import statistics
import time
from dataclasses import dataclass

REPEATS = 3


@dataclass
class Timed:
    seconds: float
    tasks: collections.Counter  # a task's title -> its seconds
    output: str
    megabytes: float  # the peak of the largest process

    def seconds_of(self, pattern):
        return sum(time for title, time in self.tasks.items() if re.search(pattern, title))

    def slowest(self, count=6):
        """The tasks that took longest, each by its first words."""
        named = [(title.split(" : ")[-1].removeprefix("TASK [").split()[:3], time) for title, time in self.tasks.most_common(count)]
        return ", ".join(f"{' '.join(words).rstrip(',]')} {time:.1f}" for words, time in named)


def play(site, playbook="pytorch", *arguments, **variables):
    return timed(lambda: site.start(playbook, *arguments, **variables))


def timed(start_playbook):
    start = time.perf_counter()
    process = start_playbook()
    lines = [(time.perf_counter(), line) for line in process.stdout]
    _pid, status, usage = os.wait4(process.pid, 0)  # The playbook's own time limit ends both waits.
    process.returncode = os.waitstatus_to_exitcode(status)
    process.stop()
    seconds, output = time.perf_counter() - start, "".join(line for _time, line in lines)
    if status:
        raise RuntimeError(f"{process.args[1]} failed:\n{output.partition('PLAY RECAP')[0][-4000:]}")
    titles = [(moment, line) for moment, line in lines if line.startswith(("TASK", "PLAY RECAP"))]
    tasks = collections.Counter()
    for (moment, title), (end, _next) in zip(titles, titles[1:]):
        tasks[title.rstrip("* \n")] += end - moment
    return Timed(seconds, tasks, output, usage.ru_maxrss / 1000)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def alternate(ours, theirs, repeats=REPEATS):
    """The median seconds of each. They take turns at going first."""
    times = {ours: [], theirs: []}
    for repeat in range(repeats):
        for each in (theirs, ours) if repeat % 2 else (ours, theirs):
            times[each].append(each())
    return statistics.median(times[ours]), statistics.median(times[theirs])


def ratio_row(work, ours, theirs, limit):
    return work, f"{ours / theirs:.2f}x ({ours:.3g} against {theirs:.3g} s)", f"{limit}x", ours <= limit * theirs
