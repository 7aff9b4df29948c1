"""Today's playbooks go on from what each release stored. No site here has an upstream."""

import json
import shutil

import pytest
from lab import fixtures

from flow import released
from flow.harness import REGISTRY_HOST


def digests(number):
    """Return the default image's first and second version."""
    entry = fixtures.default_pin(number)
    return entry["previous"]["digest"], entry["digest"]


def stored_files(site):
    return {path.name: json.loads(path.read_text()) for path in (site.lock_file, site.state_dir / "imported.json")}


def offered(site):
    return {host: (site.machine(host).running, site.machine(host).offered) for host in site.groups["pytorch_nodes"]}


def colleague_of(site, folder):
    """Return a checkout that knows where the hub is, and none of the environments' locks."""
    colleague = site.checkout(folder)
    shutil.copy(site.state_dir / "hub.json", colleague.state_dir)
    return colleague


def in_hub(site, *patterns):
    return sorted(str(path.relative_to(site.hub)) for pattern in patterns for path in site.hub.glob(pattern) if not path.is_dir())


def test_a_site_of_format_1_is_taken_over_without_a_pull_and_can_be_rolled_back(tmp_path):
    site, (first, second) = released.with_containers(tmp_path, 1), digests(1)
    files, rates, mirrored = stored_files(site), site.history("compat")["rates"], site.mirrored()
    run = site.run("pytorch")
    assert (run.statuses, site.running(), site.mirrored()) == ({"compat": "pass"}, {"compat": second}, mirrored)
    assert set(fixtures.lost(files, stored_files(site))) <= {"/lock.json/format", "/imported.json/format"}
    assert stored_files(site)["lock.json"]["format"] > 1
    assert {key: site.history("compat")["rates"][key][: len(values)] for key, values in rates.items()} == rates

    site.run("rollback")
    assert (site.running(), list(site.pinned().values())) == ({"compat": first}, [first])
    assert site.machine(REGISTRY_HOST).registry.sent == []


def test_a_site_of_format_2_keeps_its_versions_and_its_hold_and_can_be_rolled_back(tmp_path):
    site, (first, second) = released.with_containers(tmp_path, 2), digests(2)
    files, before, mirrored = stored_files(site), offered(site), site.mirrored()
    run = site.run("pytorch")
    assert (site.running(), offered(site), site.mirrored()) == ({"free": second, "held": first}, before, mirrored)
    assert (run.codes("free"), run.codes("held"), fixtures.lost(files, stored_files(site))) == ([], ["node_held"], [])
    assert [site.machine(host).versions["old"]["retired"] for host in before] == [True, True]

    site.run("rollback", pytorch_rollback_versions="stable")
    assert site.running() == {"free": first, "held": first}
    assert stored_files(site)["lock.json"]["versions"]["stable"]["images"]["docker.io/lab/stable:1"]["digest"] == first
    assert site.machine(REGISTRY_HOST).registry.sent == []


def test_a_prune_takes_the_retired_version_and_an_update_takes_the_waiting_image(tmp_path):
    site = released.with_containers(tmp_path, 2)
    waiting = fixtures.read(2, "bundle-3/lock.json")["images"]["docker.io/lab/stable:1"]["digest"]
    site.run("prune")
    assert [sorted(versions) for _running, versions in offered(site).values()] == [["next", "stable"]] * 2
    site.run("pytorch", pytorch_update="stable")
    assert site.running()["free"] == waiting


def test_a_lost_state_folder_comes_back_from_the_clusters_record(tmp_path):
    site = released.with_containers(tmp_path, 2)
    files, before = stored_files(site), offered(site)
    shutil.rmtree(site.state_dir)
    site.run("adopt")
    site.run("pytorch")
    assert (fixtures.lost(files, stored_files(site)), offered(site)) == ([], before)


@pytest.mark.parametrize("number", fixtures.FORMATS)
def test_a_node_outside_the_limit_is_reported_as_the_release_reported_it(tmp_path, number):
    site = released.with_containers(tmp_path, number)
    site.groups["pytorch_nodes"].append("newcomer")
    site.neighbour(site.folder, newcomer="cpu")
    run = site.run("verify", "--limit=newcomer", succeeds=False)
    assert fixtures.lost(fixtures.read(number, "report/report.json")["nodes"], run.report["nodes"]) == []


def test_two_inventories_that_shared_a_state_folder_of_format_1_each_keep_their_image(tmp_path):
    staging, (first, second) = released.with_containers(tmp_path, 1), digests(1)
    prod = staging.neighbour(staging.folder, "prod.json", behind="cpu")
    shutil.copyfile(staging.state_dir / "nodes/compat.json", staging.state_dir / "nodes/behind.json")
    updated = staging.machine("compat")
    prod.change("behind", images=updated.images, deployments={"active": updated.deployments["previous"], "previous": None})
    assert "ERROR lock_stale" in prod.run("pytorch", succeeds=False).text
    for site in (prod, staging):
        site.run("adopt")
        site.run("pytorch")
    prod.run("prune")
    assert (prod.running(), prod.mirrored()) == ({"behind": first, "compat": second}, {first, second})


def test_a_colleagues_prune_leaves_a_hub_of_format_2_its_builds_and_its_waiting_packages(tmp_path):
    site, kept = released.with_a_hub(tmp_path / "site", 2), ("images/*", "envs/**/*", "packages/**/*", "modulefiles/**/*")
    before = in_hub(site, *kept)
    colleague_of(site, tmp_path / "colleague").run("prune")
    assert (in_hub(site, *kept), len(in_hub(site, "packages/**/*"))) == (before, 5)


def test_an_import_tells_the_hub_which_packages_wait(tmp_path):
    site, bundle = released.with_a_hub(tmp_path / "site", 2), str(fixtures.FORMATS[2] / "centre/bundle")
    site.run("bundle_import", pytorch_bundle=bundle)
    (site.hub / "modulefiles/pytorch/2.13.0-conda-1").unlink()
    for host in site.groups["pytorch_nodes"]:
        site.change(host, versions={}, images={})
    colleague_of(site, tmp_path / "colleague").run("prune")
    left = sorted(path.rpartition("/")[2].rsplit("-", 1)[0] for path in in_hub(site, "packages/**/*"))
    assert (in_hub(site, "envs/*/*"), left) == ([], ["helper-lib-2.0", "pip-24.0", "python-3.11.1", "pytorch-2.13.0"])


@pytest.mark.parametrize("number", fixtures.FORMATS)
def test_a_prune_leaves_a_hub_its_builds_and_an_uninstall_leaves_only_other_peoples_files(tmp_path, number):
    site, foreign = released.with_a_hub(tmp_path, number), ["images/tensorflow_202512250930.sif", "modulefiles/pytorch/mine"]
    for name in foreign:
        (site.hub / name).touch()
    before = in_hub(site, "images/*", "envs/**/*", "modulefiles/**/*")
    site.run("prune")
    assert in_hub(site, "images/*", "envs/**/*", "modulefiles/**/*") == before
    site.run("uninstall", pytorch_remove_registry_data=True)
    assert [path for path in in_hub(site, "**/*") if not path.startswith(".torchyard-hub")] == foreign
