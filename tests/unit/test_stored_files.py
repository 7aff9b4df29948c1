"""Lock file, bundles and Omnia's inputs, as people save and damage them."""

import json
import re
import shutil

import pytest
from ansible.parsing.dataloader import DataLoader
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lab import fixtures

from plugins.module_utils._problems import Failure
from plugins.plugin_utils._planning import bundle_request, verdicts
from plugins.plugin_utils._report import files as report_files
from plugins.plugin_utils._settings import omnia
from plugins.plugin_utils._state import bundles, lock_file
from plugins.plugin_utils._state.history import StateFolder
from unit.builders import digest, entry

NAME = "docker.io/pytorch/pytorch:latest"
ENTRIES = {NAME: {**entry("new", {"CUDA_VERSION": "12.1"}), "previous": entry("old")}}
OMNIA = {
    "software_config.json": {"cluster_os_type": "rhel", "cluster_os_version": "8.10", "pytorch": [{"name": "pytorch_cpu"}]},
    "config/rhel/8.10/pytorch.json": {
        "pytorch": {"cluster": []},
        "pytorch_cpu": {"cluster": [{"package": "docker.io/pytorch/pytorch", "tag": "latest", "type": "image"}]},
        "pytorch_amd": {"cluster": [{"package": "a.b/c", "digest": "a" * 64, "type": "image"}, {"package": "x", "type": "rpm"}]},
    },
    "local_repo_config.yml": {"user_registry": [{"host": "10.0.0.1:5001", "cert_path": "/ca.crt"}, {"host": "r.test", "cert_path": ""}]},
}
reusing_tmp_path = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)


@st.composite
def savers(draw):
    """A way of saving a document."""
    encoding, newline = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])), draw(st.sampled_from(["\n", "\r\n", "  \n"]))
    indent, rng = draw(st.sampled_from([None, 1, 4])), draw(st.randoms(use_true_random=False))

    def shuffled(value):
        if isinstance(value, dict):
            return {key: shuffled(value[key]) for key in rng.sample(list(value), len(value))}
        return [shuffled(item) for item in value] if isinstance(value, list) else value

    def save(path, document):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((json.dumps(shuffled(document), indent=indent) + "\n").replace("\n", newline).encode(encoding))

    return save


def write_omnia(folder):
    for name, document in OMNIA.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(document, indent=1))


@reusing_tmp_path
@given(savers())
def test_however_they_are_saved_they_read_the_same(tmp_path, save):
    save(tmp_path / "lock.json", {"format": 1, "images": ENTRIES})
    assert lock_file.load(tmp_path / "lock.json") == ENTRIES
    assert not lock_file.save(tmp_path / "lock.json", ENTRIES, check=False)
    for name, document in OMNIA.items():
        save(tmp_path / name, json.loads(json.dumps(document).replace('"latest"', '" latest "').replace('"rhel"', '"rhel "')))
    assert omnia.read(tmp_path, DataLoader()) == omnia.OmniaFiles(
        images={"cpu": [NAME], "amd": [f"a.b/c@sha256:{'a' * 64}"]},
        vendors=["cpu"],
        registries=[{"address": "10.0.0.1:5001", "ca_file": "/ca.crt"}, {"address": "http://r.test", "ca_file": None}],
    )


@reusing_tmp_path
@given(st.sampled_from(["lock.json", *OMNIA]), st.floats(0, 1), st.integers(1, 30), st.binary(max_size=3))
def test_damage_is_survived_or_named(tmp_path, name, place, length, junk):
    write_omnia(tmp_path)
    lock_file.save(tmp_path / "fresh.json", ENTRIES, check=False)
    shutil.copy(tmp_path / "fresh.json", tmp_path / "lock.json")
    data = (tmp_path / name).read_bytes()
    start = int(place * len(data))
    (tmp_path / name).write_bytes(data[:start] + junk + data[start + length :])
    try:
        lock_file.images(lock_file.load(tmp_path / "lock.json"))
        omnia.read(tmp_path, DataLoader())
    except Failure as failure:
        assert re.match(rf"{tmp_path}/\S+, line \d+: |Cannot read {tmp_path}", str(failure))


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        (lambda text: text.replace('"format": 2', '"format": 3'), "newer_format", "has format 3"),
        (lambda text: text.replace('"format": 2', '"format": 2,\n"format": 2'), "bad_file", "line 3: the key 'format' is given twice"),
        (lambda text: text.replace(digest("old"), "sha256:12"), "bad_file", f"line 4: the entry '{NAME}' needs a sha256 digest"),
        (lambda text: text.replace('"images"', '\n<<<<<<< HEAD\n"images"'), "bad_file", "line 4: it holds the markers of a merge conflict"),
        (lambda text: text + " " * 16_000_000, "bad_file", "limit of 16 MB"),
    ],
)
def test_a_bad_lock_file_is_refused_and_not_overwritten(tmp_path, change, code, words):
    path = tmp_path / "lock.json"
    path.write_text(text := change(lock_file.text(ENTRIES)))
    with pytest.raises(Failure, match=re.escape(words)) as caught:
        lock_file.save(path, {}, check=False)
    assert (caught.value.problem["code"], path.read_text()) == (code, text)


def test_an_entry_remembers_one_earlier_image_and_gains_platforms():
    moved = lock_file.merged(ENTRIES[NAME], entry("newer"))
    assert moved == {**entry("newer"), "previous": entry("new", {"CUDA_VERSION": "12.1"}), "left": [digest("new")]}
    arm = entry("newer", platform="linux/arm64")
    arm["platforms"]["linux/amd64"] = {"digest": digest("newer")}  # listed this time, but not described
    both = {**entry("newer")["platforms"], "linux/arm64": arm["platforms"]["linux/arm64"]}
    assert lock_file.merged(moved, arm) == {**moved, "platforms": both}


def test_only_described_platforms_are_images_but_all_have_a_stored_name():
    current = {**ENTRIES[NAME], "platforms": {**ENTRIES[NAME]["platforms"], "linux/arm64": {"digest": digest("arm")}}}
    images = lock_file.images({NAME: current})
    assert [(image["name"], image["platform"], image["digest"]) for image in images] == [
        (NAME, "linux/amd64", digest(version)) for version in ("new", "old")
    ]
    assert lock_file.stored_names({NAME: current}) == {f"docker.io/pytorch/pytorch@{digest(version)}" for version in ("new", "old", "arm")}


def test_without_a_list_of_vendors_omnias_input_means_all_that_have_an_image(tmp_path):
    write_omnia(tmp_path)
    (tmp_path / "software_config.json").write_text('{"cluster_os_type": "rhel", "cluster_os_version": "8.10"}')
    (tmp_path / "local_repo_config.yml").write_text("---\n# No registry is named.\nuser_registry:\n")
    found = omnia.read(tmp_path, DataLoader())
    assert (found.vendors, found.registries) == (["amd", "cpu"], [])


def test_omnias_own_input_folder(captures):
    found = omnia.read(captures / "inventory/omnia-1.7/input", DataLoader())
    assert (found.vendors, found.registries) == (["amd", "cpu", "gaudi", "nvidia"], [])
    assert found.images == {
        "cpu": [NAME],
        "amd": ["docker.io/rocm/pytorch:latest"],
        "nvidia": ["nvcr.io/nvidia/pytorch:23.12-py3"],
        "gaudi": ["vault.habana.ai/gaudi-docker/1.18.0/ubuntu22.04/habanalabs/pytorch-installer-2.4.0:latest"],
    }


@pytest.fixture
def bundle(tmp_path):
    (tmp_path / "blobs/sha256").mkdir(parents=True)
    blobs = [{"digest": digest(text), "size": len(text)} for text in ("{}", "config", "new layer", "layer that the site has")]
    for text in ("{}", "config", "new layer"):
        (tmp_path / "blobs/sha256" / digest(text)[7:]).write_text(text)
    image = {"name": NAME, "platform": "linux/amd64", "digest": blobs[0]["digest"], "config": blobs[1], "layers": blobs[2:]}
    donor = {"path": "docker.io/a/b", "digest": digest("donor"), "tag": "1", "layers": [blobs[3]["digest"]]}
    bundles.seal(tmp_path, bundles.contents([image], None, [donor]), ENTRIES)
    assert bundles.open_verified(tmp_path)[1] == ENTRIES
    return tmp_path


@pytest.mark.parametrize("harm", [lambda data: data[: len(data) // 2], lambda data: data[:1] + b"~" + data[2:], lambda data: b"", None])
def test_any_harmed_file_of_a_bundle_is_named(bundle, harm):
    for path in [path for path in bundle.rglob("*") if path.is_file()]:
        data = path.read_bytes()
        path.write_bytes(harm(data)) if harm else path.unlink()
        with pytest.raises(Failure, match=re.escape(str(path))) as caught:
            bundles.open_verified(bundle)
        assert caught.value.problem["code"] == "bad_bundle"
        path.write_bytes(data)


@pytest.mark.parametrize("name", ["../outside", "other.json", f"blobs/sha256/{'1' * 64}"])
def test_the_checksums_may_name_only_our_documents_and_blobs_under_their_digest(bundle, name):
    with open(bundle / "SHA256SUMS", "a") as stream:
        stream.write(f"{'0' * 64}  {name}\n")
    with pytest.raises(Failure, match="SHA256SUMS is damaged at line 8"):
        bundles.open_verified(bundle)


def test_newer_bundles_and_requests_are_refused_as_such(bundle):
    (bundle / "bundle.json").write_text('{"format": 3}')
    for read, path in ((bundles.open_verified, bundle), (bundle_request.load, bundle / "bundle.json")):
        with pytest.raises(Failure, match="has format 3, and this release reads up to 2"):
            read(path)


def test_a_lock_file_that_is_a_link_is_written_through_it(tmp_path):
    tracked, link = tmp_path / "git/lock.json", tmp_path / "state/lock.json"
    lock_file.write(tracked, lock_file.empty(), check=False)
    tracked.chmod(0o664)
    link.parent.mkdir()
    link.symlink_to("../git/lock.json")
    assert lock_file.write(link, {**lock_file.empty(), "images": ENTRIES}, check=False)
    assert (link.is_symlink(), lock_file.load(tracked), tracked.stat().st_mode & 0o777) == (True, ENTRIES, 0o664)


def test_a_revision_follows_the_digests_however_they_were_changed():
    first = lock_file.revised({**lock_file.empty(), "images": ENTRIES})
    assert (lock_file.revised(lock_file.empty())["revisions"], lock_file.revised(first)) == ([], first)
    one, other = (lock_file.revised({**first, "images": {NAME: entry(version)}})["revisions"] for version in ("one", "other"))
    assert (one[0], one[1][:2], other[1][:2], one[1] == other[1]) == (first["revisions"][0], "2-", "2-", False)


def test_named_versions_outlast_a_rewrite_of_the_lock_file(tmp_path):
    lock = lock_file.revised({**lock_file.empty(), "images": ENTRIES, "versions": {"2.4": {"images": {NAME: entry("2.4")}}}})
    lock_file.write(tmp_path / "lock.json", lock, check=False)
    assert lock_file.read(tmp_path / "lock.json") == lock


def test_the_first_releases_history_opens_whole():
    stored = json.loads((fixtures.FOLDER / "state/nodes/compat.json").read_text())
    history = StateFolder(fixtures.FOLDER / "state").history("compat")
    assert history["report"] == {**stored["report"], "candidate_image": None, "versions": {}, "findings": []}
    assert [history[key] for key in ("rates", "holds", "vendor")] == [stored[key] for key in ("rates", "holds", "vendor")]


def without_one_key(document):
    """Yield the document once for each key in it, at any depth, without that key."""
    items = document.items() if isinstance(document, dict) else enumerate(document) if isinstance(document, list) else []
    for key, value in items:
        if isinstance(document, dict):
            yield {name: item for name, item in document.items() if name != key}
        for harmed in without_one_key(value):
            copy = document.copy()
            copy[key] = harmed
            yield copy


def test_a_history_that_lacks_any_key_is_usable_or_set_aside(tmp_path):
    state, path = StateFolder(tmp_path), tmp_path / "nodes/compat.json"
    path.parent.mkdir()
    outcomes = set()
    for harmed in without_one_key(json.loads((fixtures.FOLDER / "state/nodes/compat.json").read_text())):
        path.write_text(json.dumps(harmed))
        reports = state.last_reports(["compat"])
        report_files.write(tmp_path / "report", reports, [])
        verdicts.peer_norms(reports)
        outcomes.add(state.set_aside_if_damaged("compat"))
    assert outcomes == {None, path.with_suffix(".damaged")}
