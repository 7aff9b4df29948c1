"""A stand-in for micromamba, with the world's channel. The text of a package's file is its own name."""

import json
from pathlib import Path

from ansible_collections.torchyard.cluster.plugins.module_utils._system.process import Outcome

from flow import world

CHANNEL = "https://channel.test/linux-64"


def _record(file):
    name, version, build = file.removesuffix(".conda").rsplit("-", 2)
    return {"name": name, "version": version, "build": build, "url": f"{CHANNEL}/{file}", "sha256": world.checksum(file)}


def _solve(channel, specs):
    """Return the files that these specs name exactly, or else the newest of each package."""
    if all("==" in spec for spec in specs):
        return [f"{spec.replace('==', '-').replace('=', '-')}.conda" for spec in specs]
    torch_build = "cuda" if any("cuda" in spec for spec in specs) else "cpu"
    records = [_record(file) for file in channel]
    newest = {record["name"]: file for record, file in zip(records, channel) if record["build"] in ("0", torch_build)}
    return list(newest.values())


def _install(prefix, files):
    for folder in ("bin", "conda-meta"):
        (prefix / folder).mkdir(parents=True)
    (prefix / "bin/python").touch(0o755)
    for file in files:
        (prefix / "conda-meta" / file).with_suffix(".json").write_text(json.dumps(_record(file)))


def _download(cache, files):
    for file in files:
        info = cache / file.removesuffix(".conda") / "info"
        info.mkdir(parents=True)
        (info / "repodata_record.json").write_text(json.dumps(_record(file)))
        (cache / file).write_text(file)


def micromamba(call, words, env):
    options = dict(word.split("=", 1) for word in words if word.startswith("--") and "=" in word)
    if "--file" in options:
        urls = [line.partition("#")[0] for line in Path(options["--file"]).read_text().splitlines()[1:]]
        files = [Path(url).name for url in urls]
        from_channel = [Path(url).name for url in urls if not url.startswith("file:")]
    else:
        files = from_channel = _solve(call.world.channel, [word for word in words[1:] if not word.startswith("--")])
    if not files or not set(from_channel) <= set(call.world.channel):
        return Outcome(1, "", "Could not solve: the channel does not have the packages")

    if "--dry-run" in words:
        return Outcome(0, json.dumps({"actions": {"LINK": [_record(file) for file in files]}}), "")
    if "--download-only" in words:
        _download(Path(env["CONDA_PKGS_DIRS"]), files)
        return Outcome(0, "", "")
    call.machine.builds += 1
    _install(Path(options["--prefix"]), files)
    return Outcome(1, "", call.machine.build_error) if call.machine.build_error else Outcome(0, "", "")
