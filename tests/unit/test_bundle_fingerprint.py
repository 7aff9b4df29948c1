"""The one fingerprint of a bundle, by which an import knows it from any other."""

import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import fixtures

from plugins.module_utils._problems import Failure
from plugins.plugin_utils._state import bundles
from unit.builders import reader

ORIGINAL = fixtures.FOLDER / "bundle-2"
HEX = "0123456789abcdef" * 4


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(ORIGINAL, tmp_path / "bundle")


def in_shell(command, folder):
    return subprocess.check_output(command, shell=True, cwd=folder, text=True)


@pytest.mark.parametrize("name", ["bundle-1", "bundle-2"])
def test_a_released_bundle_opens_with_the_fingerprint_that_the_guides_command_gives(name):
    folder = fixtures.FOLDER / name
    expected = f"sha256:{in_shell('sha256sum bundle.json index.json lock.json oci-layout | sha256sum', folder)[:64]}"
    assert (bundles.fingerprint(folder), bundles.open_verified(folder, expected)) == (expected, bundles.open_verified(folder))


@pytest.mark.parametrize(
    "command",
    ["sed -i 's/$/\\r/' SHA256SUMS", "sha256sum --tag $(find . -type f | sort -r) >SHA256SUMS", "touch .DS_Store blobs/sha256/.DS_Store"],
)
def test_it_outlasts_what_happens_on_the_way(bundle, command):
    in_shell(command, bundle)
    assert bundles.open_verified(bundle, bundles.fingerprint(ORIGINAL)) == bundles.open_verified(ORIGINAL)


@pytest.mark.parametrize("name", bundles.DOCUMENTS)
def test_a_document_that_was_edited_along_with_the_checksums_is_refused(bundle, name):
    in_shell(f"echo >>{name}; sha256sum *.json oci-layout blobs/*/* >SHA256SUMS", bundle)
    bundles.open_verified(bundle)
    with pytest.raises(Failure, match=f"has the fingerprint {bundles.fingerprint(bundle)}, and not {bundles.fingerprint(ORIGINAL)}"):
        bundles.open_verified(bundle, bundles.fingerprint(ORIGINAL))


@pytest.mark.parametrize(
    "command",
    [
        'echo >>"$BLOB"',
        'echo >>"$BLOB"; sha256sum *.json oci-layout blobs/*/* >SHA256SUMS',
        'echo >>"$BLOB"; mv "$BLOB" blobs/sha256/$(sha256sum <"$BLOB" | cut -c-64); sha256sum *.json oci-layout blobs/*/* >SHA256SUMS',
        "touch blobs/sha256/signature-1",
        "ln -s ../../elsewhere blobs/sha256/version",
    ],
)
def test_no_blob_can_change_under_the_same_fingerprint(bundle, command):
    in_shell(f"BLOB=$(ls blobs/*/* | head -n 1); {command}", bundle)
    with pytest.raises(Failure) as caught:
        bundles.open_verified(bundle, bundles.fingerprint(ORIGINAL))
    assert caught.value.problem["code"] == "bad_bundle"


@given(
    st.sampled_from(["", "sha256:", " SHA256: ", "Fingerprint: sha256:"]),
    st.sampled_from([str.lower, str.upper]),
    st.sampled_from(["", " ", ":", "-", "\n"]),
    st.sampled_from(["", "\n", "  -", "\xa0"]),
)
def test_it_is_read_as_people_type_and_paste_it(start, case, between, end):
    typed = start + between.join(case(HEX[place : place + 4]) for place in range(0, 64, 4)) + end
    assert reader(bundle_fingerprint=typed).value("bundle_fingerprint") == f"sha256:{HEX}"


@pytest.mark.parametrize(
    ("typed", "words"),
    [(HEX[:12], "has 12 digits"), ("sha256:", "has 0 digits"), (" ", "has 0 digits"), (f"{HEX}0", "has 65"), (f"O{HEX[1:]}", "holds 'o'")],
)
def test_a_slip_is_named(typed, words):
    with pytest.raises(Failure, match=f"pytorch_bundle_fingerprint {words}"):
        reader(bundle_fingerprint=typed).value("bundle_fingerprint")
