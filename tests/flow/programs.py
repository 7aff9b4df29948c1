"""Stand-ins for the programs that the real code of the hub and of bundles starts. They write small files of text."""

import contextlib
import functools
import json
from pathlib import Path
from unittest import mock

from ansible_collections.torchyard.cluster.plugins.module_utils._system import disks, process
from ansible_collections.torchyard.cluster.plugins.module_utils._system.process import Outcome

from flow import solver, world

INSTALLED = ("apptainer", "micromamba", "skopeo")
VERSIONS = {"torch": "2.13.0", "python": "3.12.0"}


def _said(text=""):
    return Outcome(0, text, "")


def _result(**record):
    return _said(f"TORCHYARD-RESULT {json.dumps(record)}")


def apptainer(call, words, _env):
    """A SIF file holds the digest of its image."""
    if "--version" in words:
        return _said("apptainer version 1.4.5")
    if "exec" in words:  # to examine the image, or to list its commands
        return _result(**VERSIONS, env={}, commands=["python"])
    assert "build" in words, words
    target, source = words[-2:]
    address, _, image = source.removeprefix("docker://").partition("/")
    call.world.download({**call.params["registry"], "address": address}, [image], call.host)
    call.machine.builds += 1
    if call.machine.build_error:
        Path(target).write_text("half of it")
        return Outcome(255, "", call.machine.build_error)
    Path(target).write_text(image.partition("@")[2])
    return _said()


def skopeo(call, words, _env):
    """Copies an upstream's image to a folder."""
    if "--version" in words:
        return _said("skopeo version 1.9.3")
    assert "copy" in words, words
    digest, folder = words[-2].partition("@")[2], Path(words[-1].removeprefix("dir:"))
    manifest, *blobs = call.world.texts_of(digest)
    (folder / "manifest.json").write_text(manifest)
    for text in blobs:
        (folder / world.checksum(text)).write_text(text)
    return _said()


def environments_python(prefix):
    """Answers as examine.py does."""
    is_for_cuda = any(prefix.glob("conda-meta/pytorch-*-cuda*.json"))
    return _result(**VERSIONS, env={"CUDA_VERSION": "12.6"} if is_for_cuda else {})


def _run(call, argv, _timeout, env=None, **_options):
    program, *words = argv
    if program == "/usr/bin/python3":  # It is asked for its version, and to compile the launcher.
        return _said()
    if program.endswith("/bin/python"):
        return environments_python(Path(program).parents[1])
    return {"apptainer": apptainer, "micromamba": solver.micromamba, "skopeo": skopeo}[Path(program).name](call, words, env)


def _which(name):
    return f"/usr/bin/{name}" if name in INSTALLED else None


@contextlib.contextmanager
def on_host(call):
    """Give real code the programs and the disk of the call's host."""
    store = call.machine.hardware["store"]
    with (
        mock.patch.multiple(process, run=functools.partial(_run, call), which=_which),
        mock.patch.multiple(disks, describe=lambda _host, path: {**store, "path": path}, is_noexec=lambda _path: False),
    ):
        yield
