"""The working tree goes on from what each release stored, with a real registry, engine and conda."""

import contextlib
import json
import shutil

import pytest
from lab import fixtures, hpc, images, store
from lab.site import active, image_names

pytestmark = pytest.mark.skipif(images.ARCH != "amd64", reason="the stored files and the lent folders are amd64's")
IMAGE = fixtures.SETTINGS[1]["pytorch_images"]["cpu"]


def running(node):
    """The digest that pytorch-run starts, and what the image says of its version."""
    return active(node), node.sh("cd; pytorch-run cat /version 2>/dev/null")


def donors_of(bundle):
    """The digest of each image in a bundle, with those of the images whose layers it leaves out."""
    listed = json.loads((bundle / "bundle.json").read_text())["images"]
    return {image["digest"]: [donor["digest"] for donor in image["donors"]] for image in listed}


def export(site, number):
    request = fixtures.FORMATS[number] / "report/request.json"
    site.play("bundle_export", pytorch_bundle="bundle", pytorch_bundle_request=str(request), pytorch_update=True)
    return site.folder / "bundle"


def test_a_node_and_a_state_folder_of_format_1(site):
    stored, pin = fixtures.FOLDER, fixtures.default_pin(1)
    first, second = pin["previous"]["digest"], pin["digest"]
    store.boot_lenders(site, "compat")
    [node], site.head = site.nodes, None
    # This registry's address is fixed, so the stored references to it stay true.
    site.variables.update(fixtures.SETTINGS[1], pytorch_registry={"address": f"http://{site.registry(tls=False).address}:5000"})
    for name in ("bundle-1", "bundle-2"):
        site.play("bundle_import", pytorch_bundle=str(stored / name))
    shutil.rmtree(site.lock.parent)
    shutil.copytree(stored / "state", site.lock.parent)
    state = fixtures.read(1, "node-state.json")
    node.write("/var/lib/torchyard/state.json", json.dumps(state))
    for image in state["images"].values():
        node.sh(f"nerdctl --insecure-registry pull --quiet {image['local_reference']}")
    node.sh(f"nerdctl tag {state['active']['image']['local_reference']} {IMAGE}")

    pins, held = site.pins(), image_names(node)
    site.upstream.container.stop()
    # A pull alone moves the state to today's format, and so brings the pytorch-run that reads it.
    pull = {"name": IMAGE, "digest": second, "registry": site.variables["pytorch_registry"]}
    (site.folder / "own.yml").write_text(json.dumps([{"hosts": "all", "tasks": [{"torchyard.cluster.image_pull": pull}]}]))
    assert (site.play("own.yml").changed, running(node)) == (1, (second, "2"))
    assert site.play().statuses == {"compat": "pass"}
    assert (running(node), fixtures.lost(pins, site.pins()), image_names(node)) == ((second, "2"), [], held)
    site.play("rollback", pytorch_verify_level="none")
    assert (running(node), site.pins()[IMAGE]["digest"]) == ((first, "1"), first)

    # Only imported.json knows the second version now, since the upstream is stopped.
    site.play(pytorch_update=True, pytorch_verify_level="none")
    assert active(node) == second

    # The stored request says that the site has the layer that all versions share.
    site.reconnect()
    third = store.publish(IMAGE, 3)
    assert donors_of(export(site, 1)) == {third: [first]}


@pytest.mark.parametrize(("number", "host", "name"), [(1, "compat", IMAGE), (2, "free", "lab/stable:1")])
def test_a_registrys_storage_serves_a_new_node_and_takes_a_bundle_that_builds_on_it(site, number, host, name):
    stored = fixtures.FORMATS[number]
    site.head = site.boot("keeper", engine=None)
    site.head.install("skopeo", "docker-registry")
    site.head.copy_in(fixtures.unpack(stored / "registry.tar.gz", site.folder / "storage"), store.STORAGE)
    site.head.sh(f"useradd --system torchyard-registry; chown -R torchyard-registry: {store.STORAGE}/docker")
    shutil.copytree(stored / "state", site.lock.parent)
    store.boot_lenders(site, host)
    site.variables.update(fixtures.SETTINGS[number], pytorch_verify_level="none")
    newest = store.publish(name, "newest")
    if number > 1:
        store.publish("lab/next:1", "next 1")
    bundle = export(site, number)
    assert donors_of(bundle)[newest]

    site.upstream.container.stop()
    site.play()
    assert active(site.nodes[0]) == fixtures.default_pin(number)["digest"]
    site.head.sh(f"test -e {store.STORAGE}/docker/registry/.torchyard-registry")
    site.play("bundle_import", pytorch_bundle=str(bundle))
    site.play(pytorch_update=True)
    assert running(site.nodes[0]) == (newest, "newest")


@pytest.mark.parametrize("number", fixtures.FORMATS)
def test_a_hubs_environment_is_not_built_again_and_a_waiting_bundle_can_still_be_deployed(lab, tmp_path, number):
    stored = fixtures.FORMATS[number] / "centre"
    with contextlib.closing(hpc.centre(tmp_path)) as centre:
        centre.login.copy_in(fixtures.unpack(stored / "hub.tar.gz", tmp_path / "hub"), hpc.HUB)
        shutil.copytree(stored / "state", centre.lock.parent)
        for node in centre.nodes:
            node.write("/var/lib/torchyard/state.json", (stored / f"nodes/{node.name}.json").read_text())
        centre.variables.update(pytorch_conda_channels=["/shared/channel"], pytorch_verify_level="none")
        del centre.variables["pytorch_wheel_dir"]
        if number > 1:
            centre.variables.update(pytorch_versions={"solved": {"env_tool": "conda"}}, pytorch_default_version="solved")
        builds = f"cd {hpc.HUB}; stat -c '%n %i %Y' images/* envs/*/torchyard.json"
        before = centre.login.sh(builds)
        centre.play("python_env")
        assert centre.play("python_env").changed == 0
        centre.play("prune")
        assert centre.login.sh(builds) == before
        if number > 1:
            centre.play("python_env", pytorch_update=True)
            assert sorted(centre.login.sh(f"grep -h . {hpc.HUB}/envs/*/share/helper-lib").split()) == ["1.0", "2.0"]
