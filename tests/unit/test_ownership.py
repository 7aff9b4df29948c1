"""The modules take over nothing that is somebody else's, remove only their own, and mend their own."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from lab import fixtures

from plugins.module_utils._node import launcher
from plugins.module_utils._node import state as node_state
from plugins.module_utils._registry import ownership, service
from plugins.module_utils._registry.storage import Storage
from plugins.module_utils._system.reference import mirror_tag
from unit.builders import codes, digest
from unit.modules import AMD64, APP, OPENSSL, failure, files_in, pull_app

OURS, THEIRS = "a" * 12, "b" * 12  # clusters


def store_image(tree, name, tag=None):
    """Put an image with one layer into the storage, as Distribution would. Without a tag, it has image_mirror's."""
    top, manifest = "storage/docker/registry/v2", json.dumps({"layers": [digest(name)]})
    for text in (name, manifest):
        tree.write(f"{top}/blobs/sha256/{digest(text)[7:9]}/{digest(text)[7:]}/data", text)
    tag = tag or mirror_tag(f"{name}:1", AMD64, digest(manifest))
    for link in (f"revisions/sha256/{digest(manifest)[7:]}/link", f"tags/{tag}/current/link"):
        tree.write(f"{top}/repositories/{name}/_manifests/{link}", digest(manifest))
    return f"{name}@{digest(manifest)}"


def stored(registry_host):
    return {f"{path}@{found}" for path, found in Storage(registry_host["storage"]).manifests()}


@pytest.fixture
def clean(run, registry_host):
    place = {"storage": registry_host["storage"], "push_port": registry_host["push_port"], "image": "registry:2"}
    return lambda cluster, **options: run("_registry_cleanup", cluster=cluster, **place, **options)


def test_another_registrys_storage_is_neither_taken_over_nor_deleted(run, clean, tree, registry_host):
    image = store_image(tree, "site/app", "1")
    before = files_in(tree)
    for check in (True, False):
        assert failure(run("registry", check=check, **registry_host)) == "foreign_data"
    assert run("registry", state="absent", remove_data=True, **registry_host)["changed"] is False
    assert clean(OURS, uninstall=True, remove_data=True, known=[image])["changed"] is False
    assert (files_in(tree), ownership.data_folder(registry_host["storage"]).stat().st_uid) == (before, os.getuid())


def test_a_storage_of_the_first_release_is_recognised_and_marked(run, tree, registry_host):
    run("registry", **registry_host)
    image, mark = store_image(tree, APP), ownership.mark_path(registry_host["storage"])
    mark.unlink()
    assert (run("registry", **registry_host)["changed"], mark.exists(), stored(registry_host)) == (True, True, {image})


def test_a_prune_gives_up_only_what_this_cluster_alone_has_claimed(run, clean, tree, registry_host):
    run("registry", **registry_host)
    current, old, shared, theirs, unclaimed = (store_image(tree, f"docker.io/lab/{name}") for name in "abcde")
    pushed = store_image(tree, "docker.io/lab/pushed", "by-hand")
    ledger = ownership.ledger_of(registry_host["storage"])
    ledger.claim(OURS, [current, old, shared, pushed], check=False)
    ledger.claim(THEIRS, [shared, theirs], check=False)
    assert clean(OURS, check=True, uninstall=False, keep=[current])["removed"] == [old]

    ledger.path(THEIRS).write_text("")  # It might have claimed anything.
    assert failure(clean(OURS, uninstall=False, keep=[current])) == "bad_file"
    assert stored(registry_host) == {current, old, shared, theirs, unclaimed, pushed}


def test_the_registry_goes_with_the_last_cluster_and_leaves_other_peoples_images(run, clean, tree, registry_host):
    run("registry", **registry_host)
    ours, pushed = store_image(tree, APP), store_image(tree, "site/app", "1")
    for cluster in (OURS, THEIRS):
        ownership.ledger_of(registry_host["storage"]).claim(cluster, [ours], check=False)
    first = clean(THEIRS, uninstall=True, remove_data=True)
    assert (codes(first["problems"]), service.FOLDER.exists(), stored(registry_host)) == (["registry_kept"], True, {ours, pushed})
    last = clean(OURS, uninstall=True, remove_data=True)
    assert (ours in last["removed"], service.FOLDER.exists(), stored(registry_host)) == (True, False, {pushed})
    assert Storage(registry_host["storage"]).blob(digest("site/app")).exists()
    assert not Storage(registry_host["storage"]).blob(digest(APP)).exists()


def test_an_image_that_the_user_had_pulled_outlasts_an_uninstall(run, world):
    reference = f"{APP}@{world.publish(APP)[AMD64]}"
    theirs = {reference: reference.partition("@")[2]}
    world.set(images=theirs)
    assert pull_app(run, world)["pulled"] is False
    run("image_activate", name=reference)
    assert f"{APP}:1" in run("_node_cleanup", everything=True)["removed"]
    assert world["images"] == theirs


@pytest.mark.parametrize("is_same_image", [True, False])
def test_a_name_that_the_user_had_given_is_theirs_again_after_an_uninstall(run, world, is_same_image):
    theirs = {f"{APP}:1": world.publish(APP)[AMD64] if is_same_image else digest("their own build")}
    world.set(images=theirs)
    pulled = pull_app(run, world)
    run("image_activate", name=pulled["reference"])
    assert world["images"][f"{APP}:1"] == pulled["digest"]
    run("_node_cleanup", everything=True)
    assert world["images"] == theirs


def test_every_image_that_had_the_usual_name_keeps_a_name(run, world):
    name, kept = f"{APP}:1", f"{APP}:1-before-torchyard"
    world.set(images={kept: digest("named so by the user")})
    reference = pull_app(run, world)["reference"]
    for build in ("first", "second", "second", "third"):
        world.set(images={**world["images"], name: digest(build)})
        run("image_activate", name=reference)
    theirs = {kept: digest("named so by the user"), f"{kept}-2": digest("first"), f"{kept}-3": digest("second")}
    assert world["images"] == {**theirs, f"{kept}-4": digest("third"), **dict.fromkeys((name, reference), reference.partition("@")[2])}
    run("_node_cleanup", everything=True)
    assert world["images"] == {**theirs, name: digest("third")}


def test_a_second_name_that_the_user_gave_stays_even_if_it_looks_like_ours(run, world):
    theirs = dict.fromkeys((f"{APP}:1", f"{APP}:1-before-torchyard"), digest("their own build"))
    world.set(images=theirs)
    run("image_activate", name=pull_app(run, world)["reference"])
    run("_node_cleanup", everything=True)
    assert world["images"] == theirs


def test_every_name_that_we_gave_to_one_digest_is_removed(run, world):
    wanted = world.publish(APP)[AMD64]
    for tag in ("1", "2"):
        run("image_pull", name=f"lab/app:{tag}", digest=wanted)
        run("image_activate", name=f"lab/app:{tag}")
    assert {f"{APP}:1", f"{APP}:2"} <= set(world["images"])
    run("_node_cleanup", everything=True)
    assert world["images"] == {}


@pytest.mark.parametrize("text", [None, "", "{}", '{"format": 2}', '{"format": 1, "active": {}}', "[]"])
def test_a_lost_or_damaged_state_loses_nothing_and_is_written_again(run, world, text):
    run("image_activate", name=pull_app(run, world)["reference"])
    whole, before = node_state.PATH.read_text(), run("node_info")
    node_state.PATH.unlink()
    if text is not None:
        node_state.PATH.write_text(text)
    found = run("node_info")
    assert (found["standing"]["damaged"], found["deployments"], found["images"]) == (True, before["deployments"], before["images"])
    assert run("image_verify")["status"] == "pass"
    assert run("image_activate", deployment=found["deployments"]["active"])["changed"]
    assert node_state.PATH.read_text() == whole


def test_the_launcher_a_prune_and_an_uninstall_work_from_the_copy(run, world):
    references = [pull_app(run, world, content)["reference"] for content in "abc"]
    for reference in references:
        run("image_activate", name=reference)
    node_state.PATH.unlink()
    assert launcher.failure_of(launcher.LAUNCHER, node_state.load()["active"]) is None
    assert run("_node_cleanup", everything=False)["removed"] == references[:1]
    node_state.PATH.unlink()
    run("_node_cleanup", everything=True)
    assert (world["images"], node_state.PATH.parent.exists(), os.path.exists(launcher.LAUNCHER)) == ({}, False, False)


@pytest.mark.parametrize("last", ["state.json", "state.copy.json"])
def test_an_uninstall_that_was_interrupted_at_the_state_brings_nothing_back(run, world, monkeypatch, last):
    def unlink(path, missing_ok=False, real=Path.unlink):
        if path.name == last:
            raise KeyboardInterrupt
        real(path, missing_ok)

    run("image_activate", name=pull_app(run, world)["reference"])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "unlink", unlink)
        run("_node_cleanup", everything=True)
    found = run("node_info")
    assert (found["deployments"]["active"], found["images"], found["standing"]["damaged"]) == (None, [], False)
    assert [run("_node_cleanup", everything=True)["changed"] for _time in range(2)] == [True, False]
    assert not node_state.PATH.parent.exists()


@pytest.mark.parametrize("has_pulled_since", [False, True])
def test_the_launcher_is_uninstalled_even_if_no_state_lists_it(run, world, has_pulled_since):
    run("image_activate", name=pull_app(run, world)["reference"])
    os.symlink(launcher.LAUNCHER, launcher.LINK)
    shutil.rmtree(node_state.PATH.parent)
    if has_pulled_since:
        pull_app(run, world)
    paths = {launcher.LAUNCHER, launcher.LINK, launcher.LIBRARY}
    for check in (True, False):
        assert all(map(os.path.lexists, paths))
        result = run("_node_cleanup", check=check, everything=True)
        assert (result["changed"], paths - set(result["removed"])) == (True, set())
    assert not any(map(os.path.lexists, (*paths, node_state.PATH.parent)))
    assert run("_node_cleanup", everything=True)["changed"] is False


@pytest.mark.parametrize("was_ours", [False, True])
def test_somebody_elses_files_at_the_launchers_paths_outlast_an_uninstall(run, world, tree, was_ours):
    if was_ours:
        run("image_activate", name=pull_app(run, world)["reference"])
    Path(launcher.LAUNCHER).write_text("#!/bin/sh\n# Our site's own, in place of Torchyard's.\n")
    os.symlink(launcher.LAUNCHER, launcher.LINK)
    notes = tree.write("lib/notes/todo")
    assert run("_node_cleanup", everything=True)["changed"] is was_ours
    assert (os.path.exists(launcher.LINK), os.listdir(launcher.LIBRARY), notes.exists()) == (True, ["notes"], True)


def test_a_state_of_a_later_format_is_not_overwritten(run, world):
    pull_app(run, world)
    node_state.PATH.write_text('{"format": 3}')
    assert (failure(pull_app(run, world)), node_state.PATH.read_text()) == ("newer_format", '{"format": 3}')


def test_a_state_moves_to_a_new_format_only_with_its_launcher(run, world):
    node_state.PATH.parent.mkdir(parents=True)
    shutil.copyfile(fixtures.FOLDER / "node-state.json", node_state.PATH)
    first = json.loads(node_state.PATH.read_text())
    refused = [pull_app(run, world), run("_node_cleanup", everything=False), run("_profile", text="module use /hub")]
    assert ([failure(each) for each in refused], json.loads(node_state.PATH.read_text())) == (["launcher_outdated"] * 3, first)
    run("image_activate", versions={"switches": {}, "default": None, "declared": None})
    reference = pull_app(run, world)["reference"]
    pulled = json.loads(node_state.PATH.read_text())
    assert [pulled[key] for key in ("format", "active", "previous")] == [2, first["active"], first["previous"]]
    assert os.path.exists(launcher.LAUNCHER)
    run("image_activate", name=reference)
    switched = json.loads(node_state.PATH.read_text())
    assert (switched["format"], switched["previous"], set(first["images"]) < set(switched["images"])) == (2, first["active"], True)


def is_valid_now(name, behind=0):
    argv = [OPENSSL, "verify", "-attime", str(int(time.time()) - behind), "-CAfile", service.FOLDER / "ca.crt", service.FOLDER / name]
    return subprocess.run(argv, capture_output=True, check=False).returncode == 0


def test_new_certificates_are_valid_for_a_clock_that_is_behind(run, registry_host):
    run("registry", **registry_host)
    assert [is_valid_now(name, behind=55 * 60) for name in ("ca.crt", "server.crt", "push/client.cert")] == [True] * 3
    assert run("registry", **registry_host)["changed"] is False


def test_a_ca_that_was_not_backdated_stays(run, registry_host):
    run("registry", **registry_host)
    ca = service.FOLDER / "ca.crt"
    subprocess.run([OPENSSL, "x509", "-in", ca, "-signkey", ca.with_suffix(".key"), "-days", "7300", "-out", ca], check=True)
    before = ca.read_text()
    (service.FOLDER / "server.crt").unlink()
    run("registry", **registry_host)
    assert (ca.read_text(), is_valid_now("ca.crt", behind=600), is_valid_now("server.crt")) == (before, False, True)


def test_certificates_from_a_clock_that_was_ahead_are_made_again(run, tree, registry_host):
    run("registry", **registry_host)
    start, end = (time.strftime("%Y%m%d%H%M%SZ", time.gmtime(time.time() + days * 86400)) for days in (2, 800))
    config = "[ca]\ndefault_ca=a\n[a]\ndatabase=index\nnew_certs_dir=.\nrand_serial=yes\ndefault_md=sha256\ncopy_extensions=copy\n"
    tree.write("sign/config", f"{config}policy=b\n[b]\ncommonName=supplied\n")
    folder = tree.write("sign/index", "").parent
    for command in (
        f"x509 -x509toreq -in {service.FOLDER}/server.crt -key {service.FOLDER}/server.key -copy_extensions copy -out request",
        f"ca -batch -config config -in request -cert {service.FOLDER}/ca.crt -keyfile {service.FOLDER}/ca.key "
        f"-startdate {start} -enddate {end} -notext -out {service.FOLDER}/server.crt",
    ):
        subprocess.run([OPENSSL, *command.split()], cwd=folder, check=True)
    assert not is_valid_now("server.crt")
    assert "certificates" in run("registry", **registry_host)["diff"]["after"]["written"]
    assert is_valid_now("server.crt")
