"""Puts what a release stored in the lab into a fake cluster."""

import json
import shutil
from pathlib import Path
from unittest import mock

from lab import fixtures

from flow import world
from flow.harness import REGISTRY_HOST, Site
from plugins.module_utils._node import state as node_state
from plugins.module_utils._registry.storage import Storage


def _load_node(machine, path):
    """Give a machine the state in a file, as today's code reads it."""
    with mock.patch.object(node_state, "PATH", path):
        stored = node_state.load()
    machine.deployments = {key: stored[key] for key in ("active", "previous")}
    for key in ("membership", "hold", "versions", "default_version", "former_default"):
        setattr(machine, key, stored.get(key))
    machine.images = {image["local_reference"]: image for image in stored["images"].values()}


def site_with(folder, stored, states, moves=None):
    """Return a site with a stored state folder, and nodes whose states are in these files. moves is as for fixtures.unpack."""
    site = Site(folder, **dict.fromkeys(states, "cpu"))
    site.inventory = "inventory"
    shutil.copytree(stored / "state", site.state_dir)
    copies = {host: Path(shutil.copyfile(path, folder / f"{host}.state.json")) for host, path in states.items()}
    for path in (*site.state_dir.rglob("*.json"), *copies.values()):
        path.write_text(fixtures.moved(path.read_text(), moves or {}))
    with site.world() as cluster:
        cluster.upstream.clear()
        for host, path in copies.items():
            _load_node(cluster.machines[host], path)
    return site


def with_containers(folder, number):
    """Return the site that a release deployed with nerdctl, and its registry. It has no upstream."""
    stored, states = fixtures.FORMATS[number], fixtures.node_states(number)
    site = site_with(folder, stored, states)
    storage = fixtures.unpack(stored / "registry.tar.gz", folder / "disks" / REGISTRY_HOST)
    images = [f"{path}@{digest}" for path, digest in Storage(str(storage)).manifests()]
    address = next(iter(site.machine(min(states)).images)).partition("/")[0]
    host, port = address.split(":")
    entries = [entry for path in stored.glob("bundle-*/lock.json") for entry in json.loads(path.read_text())["images"].values()]
    described = {entry["digest"]: entry["platforms"][world.PLATFORM] for entry in entries}
    site.change(REGISTRY_HOST, registry=world.Registry(address, None, images, described=described))
    site.host_vars[REGISTRY_HOST] = {"ansible_host": host}
    site.group_vars["all"] = {**fixtures.SETTINGS[number], "pytorch_registry_port": int(port)}
    return site


def with_a_hub(folder, number):
    """Return the site whose hub a release made."""
    stored, hub = fixtures.FORMATS[number] / "centre", folder / "hub"
    site = site_with(folder, stored, {path.stem: path for path in stored.glob("nodes/*.json")}, fixtures.hub_moves(hub))
    fixtures.unpack_hub(number, hub)
    site.group_vars["all"] = {"pytorch_hub": str(hub), "pytorch_builder": "c1"}
    if number > 1:
        site.group_vars["all"]["pytorch_versions"] = {"solved": {"env_tool": "conda"}}
    return site
