"""The state of the fake tools, as tests set it up and read it."""

import json
import os
import sys
from pathlib import Path

from plugins.module_utils._system import process
from unit import fake_tools
from unit.builders import digest

TOOLS = ("skopeo", "nerdctl")
START = process.run
EMPTY = {
    "registries": {},
    "configs": {},
    "refusing": [],
    "copy_waits_for": None,
    "images": {},
    "stopped": False,
    "bad": {},
    "allreduce": {"ranks": 2, "library": "gloo", "bus_gbps": 1.0},
    "load": None,
    "calls": [],
}


class World:
    """What the tools of fake_tools.py know. world["images"] reads a part of it, and set() replaces one."""

    def __init__(self, tree):
        self.path = tree.write("world.json", json.dumps(EMPTY))
        for tool in TOOLS:
            tree.write(f"bin/{tool}", self._script(tool), 0o755)

    def _script(self, tool):
        return f'#!/bin/sh\nexec {sys.executable} -ISB {fake_tools.__file__} {self.path} {tool} "$@"\n'

    def run(self, argv, timeout, env=None, **options):
        """Stand in for process.run, and spare a fake tool the start of a Python. One that is to wait still gets a process."""
        tool, path = os.path.basename(argv[0]), process.which(argv[0])
        is_fake = tool in TOOLS and path and Path(path).read_bytes() == self._script(tool).encode()
        if not is_fake or any(options.values()) or self["load"] or self["copy_waits_for"]:
            return START(argv, timeout, env, **options)
        return process.Outcome(*fake_tools.answer(self.path, tool, list(argv[1:]), {**os.environ, **(env or {})}), tool=tool)

    def __getitem__(self, key):
        return json.loads(self.path.read_text())[key]

    def set(self, **values):
        self.path.write_text(json.dumps({**json.loads(self.path.read_text()), **values}))

    def calls(self, verb):
        """The calls with this first word, since the last time that this was asked."""
        found = [call for call in self["calls"] if call["words"][:1] == [verb]]
        self.set(calls=[])
        return found

    def publish(self, repository, tag="1", architectures=("amd64",), content=""):
        """Put an image with an index into a registry, and return platform -> digest, with the index's under "index"."""
        registries, configs, entries = self["registries"], self["configs"], []
        for architecture in architectures:
            env = ["CUDA_VERSION=12.4.1", "TOKEN=secret"]
            config = json.dumps({"os": "linux", "architecture": architecture, "config": {"Env": env}, "comment": content})
            configs[digest(config)] = config
            blob = {"mediaType": "application/vnd.oci.image.config.v1+json", "digest": digest(config), "size": len(config)}
            manifest = json.dumps({"config": blob, "layers": [{"digest": digest(f"layer {config}"), "size": 1000}]})
            registries[f"{repository}@{digest(manifest)}"] = manifest
            entries.append({"digest": digest(manifest), "size": 1, "platform": {"os": "linux", "architecture": architecture}})
        index = json.dumps({"manifests": entries})
        registries[f"{repository}:{tag}"] = registries[f"{repository}@{digest(index)}"] = index
        self.set(registries=registries, configs=configs)
        return {"index": digest(index), **{f"linux/{each['platform']['architecture']}": each["digest"] for each in entries}}
