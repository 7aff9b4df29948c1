"""What each release stored opens whole. tests/flow and tests/cluster go on from the same files."""

import json
import shutil
import subprocess

import pytest
from lab import fixtures, module_systems, tools

from plugins.module_utils._hub import contents, environment, lookup
from plugins.module_utils._node import state as node_state
from plugins.module_utils._registry import ownership
from plugins.plugin_utils._state import bundles, lock_file
from plugins.plugin_utils._state.history import StateFolder
from unit.hubs import offer, publish
from unit.test_environment_locks import recipe
from unit.test_habits import Researcher

pytestmark = pytest.mark.parametrize("number", fixtures.FORMATS)
CONDA = "2.13.0-conda-1"


def found(number, pattern):
    paths = sorted(fixtures.FORMATS[number].glob(pattern))
    assert paths
    return paths


def lost_from(path, opened):
    return [place for place in fixtures.lost(json.loads(path.read_text()), opened) if place != "/format"]


def test_lock_files_and_imported_images(number):
    for path in (*found(number, "**/state/lock.json"), *found(number, "state/imported.json")):
        assert lost_from(path, lock_file.read(path)) == []


def test_histories(number):
    for path in found(number, "**/state/nodes/*.json"):
        assert lost_from(path, StateFolder(path.parents[1]).history(path.stem)) == []


def test_bundles(number):
    for path in found(number, "**/bundle.json"):
        table, entries = bundles.open_verified(path.parent)
        assert (lost_from(path, table), lost_from(path.with_name("lock.json"), {"images": entries, "versions": {}})) == ([], [])


def test_node_states(number, tmp_path, monkeypatch):
    monkeypatch.setattr(node_state, "PATH", tmp_path / "state.json")
    for path in (*fixtures.node_states(number).values(), *found(number, "centre/nodes/*.json")):
        shutil.copyfile(path, node_state.PATH)
        assert lost_from(path, node_state.load()) == []


def test_registry_storage(number, tmp_path):
    storage = fixtures.unpack(fixtures.FORMATS[number] / "registry.tar.gz", tmp_path)
    bundled = [image for path in found(number, "bundle-*/bundle.json") for image in json.loads(path.read_text())["images"]]
    assert set(ownership.mirrored(str(storage))) == {f"{image['name'].removesuffix(':1')}@{image['digest']}" for image in bundled}
    paths, records = sorted(storage.glob("torchyard-clusters/*.json")), ownership.ledger_of(str(storage)).readable()
    assert [lost_from(*pair) for pair in zip(paths, records)] == ([[]] if number > 1 else [])


def test_a_hubs_releases_and_environments(number, tmp_path):
    hub = fixtures.unpack_hub(number, tmp_path / "hub")
    opened = contents.read(str(hub))
    assert {each["name"]: lost_from(hub / f"releases/{each['name']}/release.json", each) for each in opened["releases"]} == {
        name: [] for name in ("apptainer-1", "apptainer-2", CONDA)
    }
    assert {str(path.relative_to(hub)) for pattern in ("images/*", "envs/*") for path in hub.glob(pattern)} <= opened["owners"].keys()

    # The same settings must still lead to the environment that is there, or it would be built again.
    wanted = recipe(env_torch="2.13.0", conda_channels=["/shared/channel"])
    lock = environment.lock_of_built(hub, wanted, wanted["digest"])
    assert sorted(each["name"] for each in lock["packages"]) == ["helper-lib", "pip", "python", "pytorch"]


@pytest.mark.parametrize("system", module_systems.SYSTEMS)
def test_a_hubs_module_names_keep_their_meaning_when_a_version_is_added(number, system, tmp_path):
    hub = fixtures.unpack_hub(number, tmp_path / "hub")
    meant = {"": "apptainer-2", "/apptainer": "apptainer-2", "/apptainer-1": "apptainer-1", f"/{CONDA}": CONDA, "/2.13": CONDA}
    meant["/solved" if number > 1 else "/conda"] = CONDA
    publish(hub, {"c1": offer("2.14")}, version="added")
    load = f'eval "$({module_systems.program(system)} bash load "pytorch$0")"; echo "$PYTORCH_RELEASE"'
    env = {"MODULEPATH": f"{hub}/modulefiles", "HOME": str(tmp_path), "PATH": module_systems.search_path(system), "LMOD_IGNORE_CACHE": "1"}
    assert {name: subprocess.check_output(["/bin/bash", "-c", load, name], env=env, text=True).strip() for name in meant} == meant
    assert "added" in lookup.newest(lookup.releases(hub))


def test_a_users_extra_packages(number, tmp_path):
    user, root = Researcher(tmp_path), "/root/.local/share/torchyard"
    user.load()
    ours, theirs = user.offer()["image"]["digest"][7:19], fixtures.default_pin(number)["digest"][7:19]
    folder = user.home / ".local/share/torchyard"
    fixtures.unpack(
        fixtures.FORMATS[number] / "extras.tar.gz", folder, {root: folder, theirs: ours, "/opt/conda": tools.torch_environment()}
    )
    (folder / theirs).rename(folder / ours)
    assert user.sh("pytorch-run extra; python -c 'import extra; extra.main()'") == "extra ran\n" * 2
    assert "Successfully uninstalled extra" in user.sh("pytorch-run --uninstall extra")
