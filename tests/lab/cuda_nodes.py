"""Nodes with simulated NVIDIA cards, on which PyPI's CUDA builds of torch run. cuda_stand_in/ has the simulation itself."""

import contextlib
import dataclasses
import uuid
from pathlib import Path

from plugins.module_utils._system import probing, process
from plugins.module_utils._vendors.base import new_spec, new_unit

from . import tools
from .cache import CHECKOUT, cached, sh

OLD, CURRENT = "2.2.0", "2.16.0"
# torch 2.2 was built for numpy 1.
BESIDE = {OLD: ["numpy<2", "setuptools"], CURRENT: ["numpy"]}
STAND_IN = Path(__file__).with_name("cuda_stand_in")
SCRIPTS = CHECKOUT / "roles/pytorch/files"
# The runtime's headers want these from a header of CUDA's compiler, which is in no wheel of torch's.
EMPTY_MACROS = ("__host__", "__device__", "__device_builtin__", "__cudart_builtin__", "CUDARTAPI", "__align__(n)", "__builtin_align__(n)")


def environment(version):
    """A venv with this torch and its CUDA libraries, which take 5 to 6 GB."""

    def build(folder):
        sh(tools.python("3.11") / "bin/python", "-m", "venv", folder)
        sh(folder / "bin/pip", "install", "--quiet", "--no-cache-dir", "--only-binary=:all:", f"torch=={version}", *BESIDE[version])

    return cached(f"torch-cuda-{version}", BESIDE[version], build)


def library(version):
    """The stand-in, built with the headers of this torch's CUDA, since structures differ between releases."""
    sources = sorted(STAND_IN.glob("*.[ch]"))

    def build(folder):
        (header,) = environment(version).glob("lib/*/site-packages/nvidia/*/include/cuda_runtime_api.h")
        (folder / "crt").mkdir()
        (folder / "crt/host_defines.h").write_text("".join(f"#define {macro}\n" for macro in EMPTY_MACROS))
        sh("gcc", "-shared", "-fPIC", "-O3", "-isystem", header.parent, "-isystem", folder,
           "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1", *STAND_IN.glob("*.c"))  # fmt: skip
        (folder / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")

    return cached(f"cuda-stand-in-{version}", (EMPTY_MACROS, [each.read_text() for each in sources]), build) / "libcuda.so.1"


def build():
    for version in BESIDE:
        library(version)


@dataclasses.dataclass(frozen=True)
class Card:
    """A card has little memory, so that the scripts choose their smallest sizes.

    | fault | What goes wrong |
    | --- | --- |
    | wrong-OPERATOR | The first number of each result of this aten operator. Of copy_, only what comes from another card. |
    | error-NUMBER | Waiting for the card gives this cudaError_t |
    | sum | One bit in every 4 MiB of an all-reduce |
    | hang | A collective never ends |
    | no-peers | The card has no peer access |
    """

    name: str = "NVIDIA H100 80GB HBM3"
    capability: str = "9.0"
    mebibytes: int = 128
    fault: str = "none"


class Node:
    """Runs the product's scripts in place of _node.container.Runner, with no container."""

    slurm_job = None

    def __init__(self, version, cards, fabric, name="node1"):
        """fabric is a folder, which nodes must share to reach each other."""
        self.python, self.scripts = environment(version) / "bin/python", SCRIPTS
        self.units, lines = [], []
        for number, card in enumerate(cards):
            identity, bus = f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{number}.{name}')}", 0x1A + 0x20 * number
            place = {"number": number, "pci_address": f"0000:{bus:02x}:00.0"}
            self.units.append({**new_unit(f"cuda:{number}"), **place, "model": card.name, "uuid": identity, "selector": identity})
            lines.append(f"{identity},{card.name},{bus},{card.capability.replace('.', ',')},{card.mebibytes},{card.fault}")
        self.spec = {**new_spec("cuda", self.units), "selector_variable": "CUDA_VISIBLE_DEVICES"}
        self.deployment = {"spec": self.spec, "vendor": "nvidia"}
        self.env = {
            "LD_PRELOAD": str(library(version)),
            "LD_LIBRARY_PATH": str(library(version).parent),
            "PYTHONPATH": str(STAND_IN),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPYCACHEPREFIX": "",  # The lab's tests set one, under which torch has no bytecode.
            "OMP_NUM_THREADS": "1",
            "STAND_IN_CARDS": "\n".join(lines),
            "STAND_IN_FABRIC": str(fabric),
        }

    def run_python(self, *arguments, timeout=300, **env):
        return process.run([str(self.python), *map(str, arguments)], timeout, {**self.env, **env})

    def run(self, script, request, timeout, host_network=True):
        return self.run_python(self.scripts / script, request, timeout=timeout + probing.GRACE)


def processes_in(fabric):
    """Return the ids of the processes that still run on the nodes of this fabric."""
    found = []
    for variables in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"STAND_IN_FABRIC={fabric}".encode() in variables.read_bytes().split(b"\0"):
                found.append(int(variables.parent.name))
    return found
