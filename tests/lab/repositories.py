"""Folders of real conda packages and wheels, which stand for a site's mirrors inside the lab's air gap."""

import json
import os
import shutil
import sys
import urllib.request

from . import images, tools
from .cache import CACHE, cached, sh

NODES_PYTHON = "3.11"  # which the images have too
TORCH = "2.13.0"
CPU = ("python=3.11", "pip", f"pytorch={TORCH}=cpu_generic*", "nomkl", "torchvision", "gxx")
CUDA_TORCH = "2.5.1"
CUDA = ("python=3.11", "pip", f"pytorch={CUDA_TORCH}=cuda12*", "gxx", "cuda-cudart-dev")


def _solve(specs):
    answer = tools.conda_create(CACHE / "nowhere", specs, "--dry-run", "--json", env={**os.environ, "CONDA_OVERRIDE_CUDA": "12.9"})
    return json.loads(answer)["actions"]["LINK"]


def _fetch(record, target):
    for known in (CACHE / "mamba/pkgs").glob(f"**/{record['subdir']}/{record['fn']}"):
        return os.link(known, target)
    with urllib.request.urlopen(record["url"], timeout=600) as source, open(target, "wb") as stream:
        return shutil.copyfileobj(source, stream)


def conda_channel(with_cuda_files=False):
    """The CPU build, and the CUDA build's index entries. Its 3 GB of files are needed only to install it, not to solve."""

    def build(folder):
        indexes = {subdir: {"packages": {}, "packages.conda": {}} for subdir in ("noarch", images.CONDA_SUBDIR)}
        for subdir in indexes:
            (folder / subdir).mkdir()
        for specs, with_files in ((CPU, True), (CUDA, with_cuda_files)):
            for record in _solve(specs):
                entry = {key: value for key, value in record.items() if value and key not in ("url", "channel", "fn", "build_string")}
                section = indexes[record["subdir"]]["packages.conda" if record["fn"].endswith(".conda") else "packages"]
                section[record["fn"]] = {"build_number": 0, "depends": [], **entry}
                if with_files and not (target := folder / record["subdir"] / record["fn"]).exists():
                    _fetch(record, target)
        for subdir, index in indexes.items():
            (folder / subdir / "repodata.json").write_text(json.dumps({"info": {"subdir": subdir}, **index}))

    return cached("channel", (CPU, CUDA, with_cuda_files), build)


def download_wheels(folder, arguments, python=NODES_PYTHON):
    options = ["--quiet", "--only-binary=:all:", f"--python-version={python}", "--dest", folder]
    sh(sys.executable, "-m", "pip", "download", *options, *arguments)


def _download(name, *batches):
    def build(folder):
        for batch in batches:
            download_wheels(folder, batch)

    return cached(name, batches, build)


def small_wheels():
    """scipy 1.10 needs a numpy before 1.27, and such a numpy is there to be had."""
    return _download("wheels", ["line_profiler", "tabulate", "matplotlib"], ["numexpr"], ["scipy==1.10.1"])


def project_wheels():
    """What a researcher adds: Lightning without its torch, a Jupyter kernel and client, and what builds a project."""
    lightning = ["--no-deps", "lightning", "pytorch-lightning", "torchmetrics"]
    its_needs = ["lightning-utilities", "PyYAML", "tqdm", "fsspec[http]", "packaging"]
    return _download(
        "project-wheels",
        lightning,
        its_needs,
        ["ipykernel", "jupyter_client", "setuptools", "tabulate", "line_profiler"],
        ["tabulate==0.9.0"],
    )


def torch_wheels():
    """PyPI's build, with 3 GB of CUDA libraries."""
    return _download("torch-wheels", [f"torch=={TORCH}", "numpy", "tabulate"])
