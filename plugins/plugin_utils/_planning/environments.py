"""Which environment each node needs. It follows the compute node's hardware, not the builder's. All pure."""

from __future__ import annotations

import json

from ...module_utils._problems import Failure
from ...module_utils._system.fileio import fingerprint
from ...module_utils._system.numbers import Record
from ...module_utils._vendors.known import VENDORS
from .choice import usable_cards

SETTINGS = ("env_tool", "env_torch", "env_python", "env_packages", "env_build", "torch_index")
# Bytes in the hub while it is built, by vendor. Measured for conda's CPU and CUDA builds; ROCm's is a guess.
SIZES = {"cpu": 2e9, "nvidia": 12e9, "amd": 25e9}


def cuda_of(build: str) -> str:
    return f"{build[2:-1]}.{build[-1]}" if build.startswith("cu") else ""


def fitting_builds(facts: Record, vendor: str, wheels: bool) -> list[str]:
    return VENDORS[vendor].builds(usable_cards(facts, vendor), facts["accelerator"]["driver_version"], wheels)


def _conda(wishes: Record, builds: list[str]) -> Record:
    """The build is in the spec, or a solver that sees no driver would take the CPU's in silence."""
    newest, oldest = cuda_of(builds[0]), cuda_of(builds[-1])
    specs = [f"python={wishes['env_python']}".rstrip("="), "pip", f"pytorch={wishes['env_torch']}=*{'cuda' if newest else 'cpu'}*"]
    return {"cuda": newest, "specs": [*specs, *[f"cuda-version>={oldest},<={newest}"] * bool(newest), *wishes["env_packages"]]}


def _pip(wishes: Record, builds: list[str]) -> Record:
    """The last attempt takes any build, as PyPI has only one and does not name it. It is checked once installed."""
    torch, index = f"torch=={wishes['env_torch']}", wishes["torch_index"]
    attempts = [[*[f"--extra-index-url={index.replace('{build}', build)}"] * bool(index), f"{torch}+{build}"] for build in builds]
    python = "python" + (".".join(wishes["env_python"].split(".")[:2]) or "3")
    return {"python": python, "attempts": [*attempts, [*attempts[0][:-1], torch]], "specs": ["numpy", *wishes["env_packages"]]}


def recipe(facts: Record, vendor: str, wishes: Record, sources: Record) -> Record:
    tool, forced = wishes["env_tool"], wishes["env_build"]
    builds = fitting_builds(facts, vendor, tool == "pip") if forced == "auto" else [forced]
    if not builds or (tool == "conda" and builds[0].startswith("rocm")):
        remedy = "Set pytorch_env_tool=pip, or use apptainer.yml." if tool == "conda" and vendor != "gaudi" else "Use apptainer.yml."
        raise Failure("no_image", f"No {tool} build of PyTorch fits this node's {VENDORS[vendor].title} hardware and driver", remedy)
    made_for = "nvidia" if builds[0].startswith("cu") else "amd" if builds[0].startswith("rocm") else "cpu"
    if made_for == "amd" and not (wishes["torch_index"] or sources["pip"]):
        raise Failure("no_image", "PyPI has no ROCm build of PyTorch", "Set pytorch_torch_index, or put its wheels in pytorch_wheel_dir.")
    wanted = {"tool": tool, "vendor": made_for, "platform": facts["platform"], **(_conda if tool == "conda" else _pip)(wishes, builds)}
    digest = fingerprint(json.dumps([wanted, sources["channels" if tool == "conda" else "pip"]], sort_keys=True))
    kind = {"nvidia": "cuda", "amd": "rocm", "cpu": "cpu"}[made_for]
    return {
        **wanted,
        "name": f"{tool}/pytorch:{wishes['env_torch']}-{kind}",
        "digest": f"sha256:{digest}",
        "folder": f"{tool}-{wishes['env_torch']}-{kind}-{digest[:12]}",
        "size": SIZES[made_for],
    }
