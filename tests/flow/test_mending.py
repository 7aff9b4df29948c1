"""What the cluster's record holds is safe from every checkout, and damage is mended."""

import dataclasses
import shutil

import pytest

from flow import world
from flow.harness import CPU_IMAGE, GPU_IMAGE, REGISTRY_HOST, V1, V2, Site
from flow.histories.bundles import write_bundle

NODES = ("n1", "n2", "n3")


def import_bundle(site, folder, release):
    write_bundle(folder, {CPU_IMAGE: release}, {"": [CPU_IMAGE]})
    site.run("bundle_import", pytorch_bundle=str(folder), ansible_connection="local", pytorch_registry_address=REGISTRY_HOST)


def test_a_waiting_bundle_outlasts_a_colleagues_runs_and_their_update_takes_it(deployed, tmp_path):
    colleague = deployed.checkout(tmp_path / "colleague")
    with deployed.world() as cluster:
        cluster.upstream = {}
    import_bundle(deployed, tmp_path / "bundle", 2)
    colleague.run("prune")
    assert deployed.mirrored() == {V1, V2}
    colleague.run("pytorch", pytorch_binds=["/data"])  # which rewrites the record
    (colleague.state_dir / "imported.json").unlink(missing_ok=True)
    colleague.run("prune")
    colleague.run("pytorch", pytorch_update=True)
    assert deployed.running() == dict.fromkeys(NODES, V2)


def test_a_checkouts_old_offer_does_not_undo_an_update_from_the_upstream(deployed, tmp_path):
    import_bundle(deployed, tmp_path / "bundle", 1)
    colleague = deployed.checkout(tmp_path / "colleague")
    deployed.publish(CPU_IMAGE, 2)
    colleague.run("pytorch", pytorch_update=True)
    deployed.fetch_lock(colleague)
    deployed.run("pytorch", pytorch_update=True)
    assert deployed.running() == dict.fromkeys(NODES, V2)


def second_pulls(run):
    return [each.host for each in run.calls("image_pull") if each.arguments.get("again")]


def test_a_damaged_copy_is_pulled_again_and_the_hardware_is_not_blamed(deployed):
    deployed.change("n2", damaged=[V1])
    run = deployed.run("pytorch", pytorch_drain=True)
    assert (second_pulls(run), run.statuses, deployed.machine("n2").slurm_reason) == (["n2"], dict.fromkeys(NODES, "pass"), None)
    assert f"The copy of {CPU_IMAGE} on n2 was damaged, and has been pulled again" in run.text


def test_a_crash_that_a_second_pull_does_not_mend_stays_an_error(deployed):
    deployed.change("n2", crashes=True)
    runs = [deployed.run("pytorch", succeeds=False) for _time in range(2)]
    assert [(second_pulls(run), run.codes("n2")) for run in runs] == [(["n2"], ["device_crashed"]), ([], ["device_crashed"])]
    deployed.change("n2", crashes=False)
    deployed.run("pytorch")
    deployed.change("n2", damaged=[V1])
    assert second_pulls(deployed.run("pytorch")) == ["n2"]


def test_a_wrong_result_is_not_put_down_to_the_copy(deployed):
    deployed.change("n2", broken_in=[V1])
    run = deployed.run("pytorch", succeeds=False)
    assert (second_pulls(run), run.codes("n2")) == ([], ["wrong_result"])


@pytest.fixture(scope="module")
def first_sick_gpu(tmp_path_factory):
    """g1 is deployed and has an open finding, and c1 is still to come."""
    site = Site(tmp_path_factory.mktemp("gpu"), g1="nvidia", c1="cpu")
    site.change("g1", firmware_id="the first board")
    site.run("pytorch", "--limit=g1")
    site.change("g1", broken_in=[world.image_digest(GPU_IMAGE, 1)])
    site.run("verify", "--limit=g1", succeeds=False)
    return site


def clone_disk(site, source, target, **fields):
    with site.world() as cluster:
        cluster.machines[target] = dataclasses.replace(cluster.machines[source], hardware=cluster.machines[target].hardware, **fields)
    shutil.copytree(site.folder / "disks" / source, site.folder / "disks" / target, dirs_exist_ok=True)


@pytest.mark.parametrize(("firmware_id", "nodes"), [("the first board", ["g1", "c1"]), ("another board", ["c1"])])
def test_a_cloned_disk_enrols_as_a_new_node(first_sick_gpu, tmp_path, firmware_id, nodes):
    site = first_sick_gpu.copy(tmp_path / "site")
    clone_disk(site, "g1", "c1", firmware_id=firmware_id)
    site.groups["pytorch_nodes"] = nodes
    run = site.run("pytorch", "--limit=c1")
    assert (run.codes("c1"), site.running()["c1"], "Enrolled as new" in run.text) == ([], V1, True)
    run = site.run("pytorch", "--limit=c1")
    assert (run.codes("c1"), run.modules("c1")) == ([], ["node_info", "image_verify"])


def test_a_node_that_the_inventory_renames_keeps_its_findings_and_must_have_its_cards(first_sick_gpu, tmp_path):
    site = first_sick_gpu.copy(tmp_path / "site")
    clone_disk(site, "g1", "c1")
    site.groups["pytorch_nodes"] = ["c1"]
    assert set(site.run("pytorch", succeeds=False).codes("c1")) == {"accelerator_gone", "wrong_result"}
