"""What researchers find in a site's hub, read from the files that docs/reference/formats.md describes."""

import json
import re
from pathlib import Path

from flow.harness import Site

BUILDER = "login1"


def site_with_a_hub(folder, **nodes):
    """Return a site whose builder is a login host, and no node."""
    site = Site(folder, **nodes, **{BUILDER: "cpu"})
    site.groups.update(pytorch_nodes=list(nodes), login=[BUILDER])
    site.use_hub()
    return site


def modules(site):
    """Return the names that follow "module load pytorch/"."""
    return sorted(path.name for path in site.hub.glob("modulefiles/pytorch/[!.]*"))


def loaded(site, module=None):
    """Return, for each host, the path of the build that a module gives it. Without a name, that is the default module."""
    folder = site.hub / "modulefiles/pytorch"
    module = module or re.search(r'ModulesVersion "(.+)"', (folder / ".version").read_text())[1]
    name = re.search(r"PYTORCH_RELEASE\W+([\w.+-]+)", (folder / module).read_text())[1]
    release = json.loads((site.hub / "releases" / name / "release.json").read_text())
    return {host: Path(release["builds"][given["build"]]["local_reference"]) for host, given in release["hosts"].items()}


def images(site, module=None):
    """Return, for each host, the digest of the image from which its SIF file was made."""
    return {host: path.read_text() for host, path in loaded(site, module).items()}


def versions_of(package, site, module=None):
    """Return, for each host, the version and build of a package in its environment."""
    records = {host: next(path.glob(f"conda-meta/{package}-*.json")) for host, path in loaded(site, module).items()}
    return {host: record.stem.removeprefix(f"{package}-") for host, record in records.items()}


def builds(site):
    """Return how many builds each host has begun, if any."""
    with site.world() as cluster:
        return {host: machine.builds for host, machine in cluster.machines.items() if machine.builds}


def files_in(folder):
    """Return all that a folder holds, to be compared with what it holds later."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
