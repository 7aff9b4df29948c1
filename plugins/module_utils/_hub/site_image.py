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
from . import building, definition
from .records import PackageSources, SifOrder, SiteInputs

INSIDE = "/.torchyard-build"  # where the installers and their files are in the image, during the build only
NEW_PREFIX = "/opt/site"  # where a site's own conda environment goes
# The builder's files that the installers get for the time of the build:
# name -> (where they may be, the variables that name them).
BORROWED = {
    "ca.pem": (
        ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"),
        ("MAMBA_SSL_VERIFY", "CONDA_SSL_VERIFY", "PIP_CERT"),
    ),
    "netrc": (("~/.netrc",), ("NETRC",)),
}


def _stamps(pattern: str) -> list[tuple[str, int, int]]:
    """Return the path, size and time of each file under a pattern. A local image is too large to read on every run."""
    matches = [Path(match) for match in glob.glob(pattern)]
    if not matches:
        raise Failure("build_failed", f"The definition reads {pattern}, which is not on this host")
    files = [path for match in matches for path in (match, *match.rglob("*")) if path.is_file()]
    return sorted((str(path), path.stat().st_size, int(path.stat().st_mtime)) for path in files)


def recipe(order: SifOrder) -> str:
    """Return the digest of a site image's base, its inputs, and the builder's files that its definition reads."""
    site = order["site"] or {}
    base = order["digest"] if order["reference"] else None
    on_host = [_stamps(pattern) for pattern in definition.inputs(site.get("text", "")) if os.path.isabs(pattern)]
    return f"sha256:{fileio.fingerprint(json.dumps([base, site, on_host], sort_keys=True))}"


def _borrow_files(work: Path) -> dict[str, str]:
    """Copy the builder's CAs and logins for the installers, and return the variables that name the copies.

    A base image may have no CAs at all, and knows nothing of the site's.
    """
    env = {}
    for name, (places, variables) in BORROWED.items():
        paths = [os.path.expanduser(place) for place in places]
        existing = [path for path in paths if os.path.exists(path)]
        if existing:
            shutil.copy(existing[0], work / name)
            env.update(dict.fromkeys(variables, f"{INSIDE}/{name}"))
    return env


def _install_command(tool: str, arguments: list[str]) -> str:
    return shlex.join(["python3", "install.py", json.dumps({"tool": tool, "arguments": arguments})])


def _path_line(site: SiteInputs) -> str:
    """Return the line that puts the site's own conda environment first on PATH. Empty if it has none."""
    return f"export PATH={NEW_PREFIX}/bin:$PATH" if site["conda_torch"] else ""


def _conda_lines(site: SiteInputs, channels: list[str]) -> list[str]:
    search = " || ".join(f"command -v {name}" for name in (f"{INSIDE}/micromamba", *building.SOLVERS))
    lines = [
        f"SOLVER=$({search}) || {{ echo 'The base image has no conda, and the builder no micromamba.'; exit 1; }}",
        "export SOLVER",
    ]
    arguments = [*building.channel_flags(channels), *site["conda"]]
    if site["conda_torch"]:  # Python and PyTorch in one solve, whatever the base has
        lines.append(f'"$SOLVER" create --yes --prefix {NEW_PREFIX} {shlex.join([*arguments, "python", "pip"])}')
        lines.append(_path_line(site))
        lines.append(f"echo {shlex.quote(site['conda_torch'])} >{NEW_PREFIX}/conda-meta/pinned")
    else:
        lines.append(_install_command("conda", arguments))
    return lines


def _install_script(site: SiteInputs, sources: PackageSources, borrowed: dict[str, str]) -> str:
    """Return the shell script that installs the packages, and then proves that torch still loads."""
    env = {
        **borrowed,
        **sources["pip"],
        "CONDA_OVERRIDE_CUDA": site["cuda"],
        "MAMBA_ROOT_PREFIX": INSIDE,
        "CONDA_PKGS_DIRS": f"{INSIDE}/pkgs",
    }
    lines = ["set -e", f"cd {INSIDE}"]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in env.items()]
    if site["conda"]:
        lines += _conda_lines(site, sources["channels"])
    if site["pip"]:
        lines.append(_install_command("pip", site["pip"]))
    lines.append("python3 examine.py")
    return "\n".join(lines) + "\n"


def _write_installers(work: Path, site: SiteInputs, sources: PackageSources, scripts: dict[str, str]) -> None:
    """Fill the folder that becomes INSIDE."""
    fileio.make_folder(work)
    for name, text in scripts.items():
        fileio.write(work / name, text)
    fileio.write(work / "post.sh", _install_script(site, sources, _borrow_files(work)))
    solver = building.find_solver(sources["conda_program"]) if site["conda"] else None
    if solver and "micromamba" in os.path.basename(solver):  # The others cannot leave their installation.
        shutil.copy(solver, work / "micromamba")


def _local_sources(sources: PackageSources) -> list[str]:
    """Return the channels and the wheel folder that are folders on this host."""
    places = [*sources["channels"], sources["pip"].get("PIP_FIND_LINKS", "")]
    paths = [place.removeprefix("file://") for place in places]
    return [path for path in paths if os.path.isabs(path) and os.path.isdir(path)]


def _definition_for_packages(base: str | None, site: SiteInputs, folders: list[str]) -> str:
    mount_points = [f'mkdir -p "${{APPTAINER_ROOTFS:-$SINGULARITY_ROOTFS}}"{shlex.quote(path)}' for path in folders]
    sections = {
        "setup": "\n".join(mount_points),
        "files": f"work {INSIDE}",
        "environment": _path_line(site),
        "post": f"sh {INSIDE}/post.sh\nrm -rf {INSIDE}",
    }
    header = f"Bootstrap: docker\nFrom: {base}\n"
    return header + "".join(f"%{name}\n{body}\n" for name, body in sections.items() if body)


def write(folder: Path, order: SifOrder, sources: PackageSources, scripts: dict[str, str]) -> tuple[str, list[str]]:
    """Fill the folder in which a site image's build runs.

    Returns the definition, and the host's folders that the build must see.
    """
    site = order["site"] or {}
    if "text" not in site:
        _write_installers(folder / "work", site, sources, scripts)
        folders = _local_sources(sources)
        return _definition_for_packages(order["reference"], site, folders), folders

    for name, (mode, data) in site["files"].items():
        path = folder / name
        fileio.make_folder(path.parent)
        path.write_bytes(base64.b64decode(data))
        path.chmod(mode)
    if order["reference"]:
        return definition.rebased(site["text"], order["reference"]), []
    return site["text"], []
