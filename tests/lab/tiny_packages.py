"""Wheels and conda packages of a few bytes, which the real tools install. Their torch can be imported, and computes nothing."""

import hashlib
import io
import json
import tarfile
import zipfile

from . import images

TORCH = "2.13.0"
TORCH_MODULE = "import types\n__version__ = {!r}\n_C, version = None, types.SimpleNamespace(cuda=None)\n"
# Stands in for conda's Python, and answers as examine.py would.
EXAMINED = json.dumps({"torch": TORCH, "python": "3.11.1", "env": {}})
PYTHON = f"#!/bin/sh\necho 'TORCHYARD-RESULT {EXAMINED}'\n"


def wheel(folder, name, version, requires=(), text="", tag="py3-none-any", file=None):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    requirements = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        file or f"{name}.py": text,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirements}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    path = folder / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in files.items():
            archive.writestr(zipfile.ZipInfo(member), content)
    return path


def wheel_folder(folder):
    """torch needs Helper_Lib, whose name pip spells in another way."""
    wheel(folder, "torch", f"{TORCH}+cpu", ["helper-lib"], TORCH_MODULE.format(f"{TORCH}+cpu"))
    wheel(folder, "numpy", "2.0")
    wheel(folder, "Helper_Lib", "1.0")
    return folder


def conda_package(channel, name, version, build="0", depends=(), files=None, subdir=images.CONDA_SUBDIR):
    """Add a package to a channel and to its index."""
    files = files or {f"share/{name}": version}
    record = {"name": name, "version": version, "build": build, "build_number": 0, "depends": list(depends), "subdir": subdir}
    for each in ("noarch", subdir):
        (channel / each).mkdir(parents=True, exist_ok=True)
        if not (channel / each / "repodata.json").exists():
            (channel / each / "repodata.json").write_text(json.dumps({"info": {"subdir": each}, "packages": {}, "packages.conda": {}}))
    path = channel / subdir / f"{name}-{version}-{build}.tar.bz2"
    with tarfile.open(path, "w:bz2") as archive:
        for member, text in {"info/index.json": json.dumps(record), "info/files": "\n".join(files) + "\n", **files}.items():
            entry = tarfile.TarInfo(member)
            entry.size, entry.mode = len(text.encode()), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    data, index = path.read_bytes(), json.loads((channel / subdir / "repodata.json").read_text())
    sums = {"sha256": hashlib.sha256(data).hexdigest(), "md5": hashlib.md5(data).hexdigest()}
    index["packages"][path.name] = {**record, **sums, "size": len(data)}
    (channel / subdir / "repodata.json").write_text(json.dumps(index))
    return path


def conda_channel(folder, subdir=images.CONDA_SUBDIR):
    conda_package(folder, "python", "3.11.1", files={"bin/python": PYTHON}, subdir=subdir)
    conda_package(folder, "pip", "24.0", depends=["python"], subdir=subdir)
    conda_package(folder, "helper-lib", "1.0", subdir=subdir)
    conda_package(folder, "pytorch", TORCH, "cpu_0", ["python >=3.11", "helper-lib"], subdir=subdir)
    return folder
