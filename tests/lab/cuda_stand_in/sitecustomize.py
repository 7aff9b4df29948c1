"""Python runs this as it starts. It changes torch, and shrinks the scripts' work, as each module is imported."""

import importlib.machinery
import sys

# Module -> its constants, at sizes that two cores get through.
SMALLER = {
    "probe_exact": {"REPEATS": 16, "REPEAT_SIZES": {"smoke": 128, "full": 128}},
    "probe_rates": {"SAMPLING": {"smoke": (3, 0.01, 0.01), "full": (3, 0.02, 0.02)}},
    "probe_training": {"SAMPLES": 4},
    "probe_ranks": {"WORDS": 1 << 21},
    "probe_memory": {"CHUNK_BYTES": 8 << 20, "CHUNK_WORDS": 2 << 20},
}


def adapt(module):
    if module.__name__ == "torch":
        importlib.import_module("host_kernels").replace_kernels()
    if module.__name__ == "probe_device":
        chosen = module.Device.matrix_size
        module.Device.matrix_size = lambda device, level: chosen(device, level) // 8
    for name, value in SMALLER.get(module.__name__, {}).items():
        getattr(module, name)  # A constant that is gone must not go unnoticed.
        setattr(module, name, value)


class Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        adapt(module)


class Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in ("torch", "probe_device", *SMALLER) else None
        if spec:
            spec.loader = Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, Finder)
