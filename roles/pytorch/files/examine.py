"""Prints what the PyTorch of this Python is built for, as one marked line of JSON. It needs no device."""

from __future__ import annotations

import importlib
import json
import platform
import re


def main() -> None:
    torch = importlib.import_module("torch")
    flags = ""
    if hasattr(torch._C, "_cuda_getArchFlags"):  # The public get_arch_list() is empty without a device.
        flags = torch._C._cuda_getArchFlags() or ""
    targets = []
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", flags):
        targets.append(f"{major}.{minor}+PTX" if kind == "compute" else f"{major}.{minor}")
    env = {
        "CUDA_VERSION": torch.version.cuda,
        "ROCM_VERSION": getattr(torch.version, "hip", None),
        "TORCH_CUDA_ARCH_LIST": " ".join(targets),
        "PYTORCH_ROCM_ARCH": ";".join(re.findall(r"gfx\w+", flags)),
    }
    found = {
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "env": {name: text for name, text in env.items() if text},
    }
    print(f"\nTORCHYARD-RESULT {json.dumps(found)}")


if __name__ == "__main__":
    main()
