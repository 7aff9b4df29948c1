"""Torchyard's probe: proves that devices compute correctly, and measures how fast.

Usage: python3 probe.py '{"backend": "cuda", "level": "smoke", "timeout": 300, "variable": "CUDA_VISIBLE_DEVICES",
                          "devices": [{"device": "cuda:0", "selector": "0"}]}'

Each device gets a process of its own and one marked line of JSON. probe_records.py describes the request and the
results. The probe needs only Python 3.8, torch 1.13 and the probe_*.py files beside this one.
"""

from __future__ import annotations

import json
import os
import sys

if __name__ == "__main__":
    sys.dont_write_bytecode = True  # A __pycache__ here would be a folder on the node that nobody owns.

from probe_host import load_torch
from probe_records import Record, Request, emit, failure
from probe_supervisor import Link, supervise


def work(request: Request) -> None:
    """In a device's own process, do its job and print the result."""
    record: Record = {}
    try:
        with Link().importing():
            record["torch"] = load_torch(request["backend"])
            import probe_levels  # It imports torch, which load_torch has to do first.

        if request["job"] == "neighbour":
            probe_levels.load_neighbour(request, record)
        else:
            probe_levels.test_device(request, record)
    except Exception as error:
        record["error"] = failure(error)
    emit(record)


if __name__ == "__main__":
    asked: Request = json.loads(sys.argv[1])
    if "job" in asked:
        work(asked)
    else:
        supervise(asked, os.path.abspath(__file__))
