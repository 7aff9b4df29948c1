"""Prints the folders that this image runs from, so that no folder of the host is mounted over them."""

from __future__ import annotations

import glob
import json
import os
import sys

# NVIDIA's entry point links its forward compatibility library in here, if the node's driver is older than the image's CUDA.
CUDA_COMPAT = "/usr/local/cuda/compat"


def own_folders() -> list[str]:
    searched = [folder for name in ("PATH", "LD_LIBRARY_PATH") for folder in os.environ.get(name, "").split(os.pathsep)]
    used = [path for path in (sys.prefix, sys.base_prefix, *sys.path, *searched) if os.path.isabs(path)]
    present = [path for path in used if os.path.isdir(path) and path != os.path.dirname(__file__)]
    # What is on a search path under /opt counts even if the image lacks it. The host's would take its place.
    awaited = ["/".join(path.split("/")[:3]) for path in used if path.startswith("/opt/")]
    not_plain = [path for path in glob.glob("/*") if os.path.islink(path) or not os.path.isdir(path)]
    real = [os.path.dirname(os.path.realpath(sys.executable)), *map(os.path.realpath, present)]
    return sorted({os.path.normpath(path) for path in (*present, *real, *awaited, *not_plain, *glob.glob("/opt/*"), *glob.glob("/usr/*"))})


if __name__ == "__main__":
    writable = [os.path.realpath(CUDA_COMPAT)] if os.path.isdir(CUDA_COMPAT) else []
    print("TORCHYARD-RESULT", json.dumps({"own": own_folders(), "writable": writable}))
