"""Usage: python -m bench [NAME...]. Each figure is a ratio within one run. docs/performance.md has the method."""

import sys
import tempfile
from pathlib import Path

from . import acceptance

BENCHMARKS = {each.__name__: each for each in (acceptance.probe_rate, acceptance.throttled_node, acceptance.report_size)}

print(f"{'WORK':<58}{'MEASURED':<46}TARGET")
for name in sys.argv[1:] or BENCHMARKS:
    with tempfile.TemporaryDirectory() as folder:
        for work, measured, target, met in BENCHMARKS[name](Path(folder)):
            print(f"{work:<58}{measured:<46}{target}: {'met' if met else 'MISSED'}", flush=True)
