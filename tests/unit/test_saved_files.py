"""Checksums and requirements as other tools write them."""

import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lab import fixtures

from plugins.module_utils._problems import Failure
from plugins.plugin_utils._state import bundles

ORIGINAL = fixtures.FOLDER / "bundle-2"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
FORMS = ["{hex}  {name}", "{hex} *{name}", "{hex} {name}", "SHA256 ({name}) = {hex}", "SHA2-256({name})= {hex}", "SHA256({name})= {hex}"]


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(ORIGINAL, tmp_path / "bundle")


@pytest.mark.parametrize("option", ["--text", "--binary", "--tag", "--zero"])
@pytest.mark.parametrize("files", ["*.json oci-layout blobs/*/*", "$(find . -type f)"])
def test_checksums_that_sha256sum_has_written_again(bundle, option, files):
    subprocess.run(f"sha256sum {option} {files} >SHA256SUMS", shell=True, cwd=bundle, check=True)
    assert bundles.open_verified(bundle) == bundles.open_verified(ORIGINAL)
    (bundle / "index.json").write_text("{}")
    with pytest.raises(Failure, match=r"index\.json does not match"):
        bundles.open_verified(bundle)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.sampled_from(FORMS), st.sampled_from([str.lower, str.upper]), st.sampled_from("/\\"), st.sampled_from(ENCODINGS), st.booleans())
def test_checksums_as_other_systems_write_them(bundle, form, case, slash, encoding, has_crlf):
    pairs = [line.split() for line in (ORIGINAL / "SHA256SUMS").read_text().splitlines()]
    lines = ["# Checked at the gate", *(form.format(hex=case(checksum), name=name.replace("/", slash)) for checksum, name in pairs), ""]
    (bundle / "SHA256SUMS").write_bytes(("\r\n" if has_crlf else "\n").join(lines).encode(encoding))
    assert bundles.open_verified(bundle) == bundles.open_verified(ORIGINAL)
