"""The definition of a site image, and the fingerprint of all that goes into it."""

from __future__ import annotations

import base64
import glob
import json
import os
import shlex
import shutil
from pathlib import Path

from .._problems import Failure
from .._system import fileio
from .._system.numbers import Record
from . import building, definition

INSIDE = "/.torchyard-build"
NEW_PREFIX = "/opt/site"
# The builder's files that the installers get for the time of the build: name -> (where they may be, the variables that name them).
BORROWED = {
    "ca.pem": (
        ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"),
        ("MAMBA_SSL_VERIFY", "CONDA_SSL_VERIFY", "PIP_CERT"),
    ),
    "netrc": (("~/.netrc",), ("NETRC",)),
}


def _stamps(pattern: str) -> list[tuple[str, int, int]]:
    """By size and time, since a local image is too large to read on every run."""
    paths = [each for match in glob.glob(pattern) for each in (Path(match), *Path(match).rglob("*")) if each.is_file()]
    if not paths and not glob.glob(pattern):
        raise Failure("build_failed", f"The definition reads {pattern}, which is not on this host")
    return sorted((str(path), path.stat().st_size, int(path.stat().st_mtime)) for path in paths)


def recipe(image: Record) -> str:
    site = image["site"]
    on_host = [_stamps(pattern) for pattern in definition.inputs(site.get("text", "")) if os.path.isabs(pattern)]
    return f"sha256:{fileio.fingerprint(json.dumps([image['reference'] and image['digest'], site, on_host], sort_keys=True))}"


def _borrow(work: Path) -> dict[str, str]:
    """A base image may have no CAs at all, and knows nothing of the site's."""
    env = {}
    for name, (places, variables) in BORROWED.items():
        if found := next(filter(os.path.exists, map(os.path.expanduser, places)), None):
            shutil.copy(found, work / name)
            env.update(dict.fromkeys(variables, f"{INSIDE}/{name}"))
    return env


def _post(site: Record, sources: Record, env: dict[str, str]) -> tuple[str, str]:
    """The script that installs the packages, and the lines of %environment."""

    def install(tool: str, arguments: list[str]) -> str:
        return shlex.join(["python3", "install.py", json.dumps({"tool": tool, "arguments": arguments})])

    env = {**env, **sources["pip"], "CONDA_OVERRIDE_CUDA": site["cuda"], "MAMBA_ROOT_PREFIX": INSIDE, "CONDA_PKGS_DIRS": f"{INSIDE}/pkgs"}
    lines, environment = ["set -e", f"cd {INSIDE}", *(f"export {name}={shlex.quote(value)}" for name, value in env.items())], ""
    if site["conda"]:
        search = " || ".join(f"command -v {name}" for name in (f"{INSIDE}/micromamba", *building.SOLVERS))
        lines.append(f"SOLVER=$({search}) || {{ echo 'The base image has no conda, and the builder no micromamba.'; exit 1; }}")
        lines.append("export SOLVER")
    specs = [*building.channel_flags(sources["channels"]), *site["conda"]]
    if site["conda_torch"]:  # Python and PyTorch in one solve, whatever the base has
        environment = f"export PATH={NEW_PREFIX}/bin:$PATH"
        lines += [f'"$SOLVER" create --yes --prefix {NEW_PREFIX} {shlex.join([*specs, "python", "pip"])}', environment]
        lines.append(f"echo {shlex.quote(site['conda_torch'])} >{NEW_PREFIX}/conda-meta/pinned")
    elif site["conda"]:
        lines.append(install("conda", specs))
    if site["pip"]:
        lines.append(install("pip", site["pip"]))
    return "\n".join([*lines, "python3 examine.py", ""]), environment


def write(folder: Path, image: Record, sources: Record, scripts: dict[str, str]) -> tuple[str, list[str]]:
    """Fill the folder in which the build runs. Returns the definition, and the host's folders that it must see."""
    site = image["site"]
    if "text" in site:
        for name, (mode, data) in site["files"].items():
            fileio.make_folder((folder / name).parent)
            (folder / name).write_bytes(base64.b64decode(data))
            (folder / name).chmod(mode)
        return definition.rebased(site["text"], image["reference"]) if image["reference"] else site["text"], []
    fileio.make_folder(folder / "work")
    post, environment = _post(site, sources, _borrow(folder / "work"))
    for name, text in {**scripts, "post.sh": post}.items():
        fileio.write(folder / "work" / name, text)
    solver = site["conda"] and building.find_solver(sources["conda_program"])
    if solver and "micromamba" in os.path.basename(solver):  # The others cannot leave their installation.
        shutil.copy(solver, folder / "work/micromamba")
    places = [each.removeprefix("file://") for each in (*sources["channels"], sources["pip"].get("PIP_FIND_LINKS", ""))]
    folders = [place for place in places if os.path.isabs(place) and os.path.isdir(place)]
    sections = {
        "setup": "\n".join(f'mkdir -p "${{APPTAINER_ROOTFS:-$SINGULARITY_ROOTFS}}"{shlex.quote(each)}' for each in folders),
        "files": f"work {INSIDE}",
        "environment": environment,
        "post": f"sh {INSIDE}/post.sh\nrm -rf {INSIDE}",
    }
    return f"Bootstrap: docker\nFrom: {image['reference']}\n" + "".join(
        f"%{name}\n{body}\n" for name, body in sections.items() if body
    ), folders
