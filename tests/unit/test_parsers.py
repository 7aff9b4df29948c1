"""Properties of everything that reads outside text."""

import contextlib
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from lab import hardware

from plugins.module_utils._engines import nerdctl
from plugins.module_utils._problems import Failure
from plugins.module_utils._registry import oci
from plugins.module_utils._system import disks, probing
from plugins.module_utils._system.host import pci_address
from plugins.module_utils._system.reference import DIGEST, TAG, Reference, parse_address, parse_reference
from plugins.module_utils._vendors import amd, gaudi, nvidia_cuda, nvidia_smi, nvidia_toolkit


def like(pattern):
    return st.from_regex(pattern, fullmatch=True)


def damaged(sample):
    """The sample with a stretch cut out and something else put in."""
    places = st.integers(0, len(sample))
    return st.builds(lambda a, b, junk: sample[: min(a, b)] + junk + sample[max(a, b) :], places, places, st.text(max_size=8))


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=5) | st.just("sha256:" + "a" * 64) | st.just("image.config.v1"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["manifests", "config", "layers", "digest", "size", "platform", "mediaType", "Env", "os"]), inner)
    ),
    max_leaves=12,
)
WORDS = like(r"[A-Za-z0-9/._ #=-]{1,12}")


@given(
    like(r"[a-z]{1,5}\.[a-z]{2,3}(:[0-9]{2,4})?"),
    like(r"[a-z0-9]{1,5}([._-][a-z0-9]{1,3})?/[a-z]{1,5}"),
    like(TAG),
    st.none() | like(DIGEST),
)
def test_a_reference_survives_printing(host, repository, tag, digest):
    reference = Reference(host, repository, tag, digest)
    assert parse_reference(f" {reference}\n") == reference


@given(st.text() | damaged("nvcr.io:443/nvidia/pytorch:23.12-py3@sha256:" + "a" * 64))
def test_any_text_is_a_stable_reference_or_a_clear_error(text):
    with contextlib.suppress(Failure):
        name = str(parse_reference(text))
        assert str(parse_reference(name)) == name
        assert not name.startswith("-")
        assert name.split() == [name]


@pytest.mark.parametrize(
    ("text", "name", "path"),
    [
        ("registry", "docker.io/library/registry:latest", "docker.io/library/registry"),
        ("index.docker.io/pytorch/pytorch:2", "docker.io/pytorch/pytorch:2", "docker.io/pytorch/pytorch"),
        ("localhost/a", "localhost/a:latest", "localhost/a"),
        ("Head:5000/a/b", "Head:5000/a/b:latest", "head_5000/a/b"),
    ],
)
def test_short_names(text, name, path):
    reference = parse_reference(text)
    assert (str(reference), reference.mirror_path) == (name, path)


@given(st.text() | damaged("https://head.example:5000/a/b"))
def test_any_text_is_an_address_that_names_a_host_or_a_clear_error(text):
    with contextlib.suppress(Failure):
        address = parse_address(text, "it")
        assert {".", ":"} & set(address.host)
        assert address.locate("a/b").split() == [address.locate("a/b")]


@given(st.integers(0, 0xFFFF), st.integers(0, 255), st.integers(0, 31), st.integers(0, 7))
def test_pci_addresses(domain, bus, slot, function):
    assert pci_address(f"{domain:08X}:{bus:02X}:{slot:02X}.{function}") == f"{domain:04x}:{bus:02x}:{slot:02x}.{function}"


@given(st.text() | damaged(hardware.nvidia_xml([0, 1])) | damaged("pci.bus_id, name, bus_id\n00000000:1A:00.0, H100, 0000:1a:00.0\n"))
def test_vendor_tools_never_yield_a_card_without_an_address(text):
    for log in (nvidia_smi.parse_xml(text), nvidia_smi.parse_csv(text)):
        assert all(pci_address(gpu["pci_address"]) for gpu in (log or {"gpus": []})["gpus"])
    assert all(map(pci_address, gaudi.parse_hl_smi(text)))
    assert all(isinstance(instances, list) for instances in nvidia_smi.parse_list(text).values())


@given(st.dictionaries(like(r"[a-z_]{1,9}"), st.integers(0, 2**64 - 1)), st.sampled_from(["\n", " \n"]))
def test_kfd_properties(values, end):
    assert amd.parse_properties("".join(f"{key} {value}{end}" for key, value in values.items())) == values


@given(st.lists(like(r"[A-Za-z0-9:-]{1,9}"), min_size=1), st.sampled_from([None, 2]))
def test_cdi_in_json(names, indent):
    spec = {
        "cdiVersion": "0.5.0",
        "kind": "nvidia.com/gpu",
        "devices": [{"name": name, "hookName": "x", "path": "/dev/a"} for name in names],
    }
    assert nvidia_toolkit.parse_cdi(json.dumps(spec, indent=indent)) == {
        "kind": spec["kind"],
        "version": "0.5.0",
        "names": names,
        "paths": ["/dev/a"],
    }


@given(WORDS, st.lists(WORDS, max_size=3), st.sampled_from(["\n", "\r\n", ' # namespace = "no"\n']), st.sampled_from("\"'"))
def test_nerdctl_toml(namespace, folders, end, quote):
    listed = f",{end}".join(f"{quote}{folder}{quote}" for folder in folders)
    text = f"debug = false{end}  namespace={quote}{namespace}{quote}{end}hosts_dir = [{listed}]{end}"
    assert nerdctl.parse_config(text) == {"namespace": [namespace], "hosts_dir": folders}


@given(JSON)
def test_a_manifest_is_well_formed_or_refused(document):
    with contextlib.suppress(Failure):
        manifest = oci.parse_manifest(json.dumps(document), "it")
        if isinstance(manifest, oci.Index):
            digests = [child.digest for child in manifest.children]
        else:
            digests = [blob["digest"] for blob in (manifest.config, *manifest.layers)]
        assert all(digest.startswith("sha256:") for digest in digests)
    with contextlib.suppress(Failure):
        assert oci.parse_config(json.dumps(document), "it").env == {}


def test_only_version_variables_of_an_image_are_kept():
    env = ["CUDA_VERSION=12", "TORCH_CUDA_ARCH_LIST=9.0", "PYTORCH_ROCM_ARCH=gfx942", "NVIDIA_REQUIRE_CUDA=x", "NVIDIA_API_KEY=secret"]
    assert len(kept := oci.parse_config(json.dumps({"config": {"Env": env}}), "it").env) == 4
    assert "secret" not in kept.values()


# Conditions of NVIDIA_REQUIRE_CUDA, and whether each holds for a Tesla of compute capability 9.0 on driver 535.104,
# which shipped with CUDA 12.2. A condition that cannot be judged does not refuse an image.
CONDITIONS = {
    "cuda>=11.8": True, "cuda>=12.2": True, "cuda>=12.4": False, "cuda>=12.10": False, "cuda<13.0": True,
    "driver>=470": True, "driver>=535": True, "driver>535": False, "driver<535": False, "driver<536": True,
    "driver<=535": True, "driver<471": False, "driver>=535.54": True, "driver>=535.129": False,
    "driver=535": True, "driver!=535": False, "arch>=8.0": True, "arch=9.0": True, "arch>=10.0": False,
    "brand=tesla": True, "brand=geforce": False, "brand!=tesla": False, "brand!=titan": True, "colour=red": True,
}  # fmt: skip


@given(st.lists(st.lists(st.sampled_from(list(CONDITIONS)), min_size=1, max_size=3), max_size=6))
@example([[condition] for condition in CONDITIONS])
def test_an_alternative_of_a_cuda_requirement_is_met_when_all_its_conditions_hold(alternatives):
    requirement = " ".join(",".join(conditions) for conditions in alternatives)
    expected = [",".join(conditions) for conditions in alternatives if all(CONDITIONS[each] for each in conditions)]
    assert nvidia_cuda.met_alternatives(requirement, (535, 104), {"arch": "9.0", "brand": "Tesla"}) == expected


@given(st.text() | damaged("cuda>=12.4 brand=tesla,driver>=470,driver<471"))
def test_damage_in_a_cuda_requirement_does_not_spread_to_the_next_alternatives(text):
    met = nvidia_cuda.met_alternatives(f"{text} cuda>=12.2 cuda>=12.4", (535, 104), {"arch": "9.0", "brand": "Tesla"})
    assert met[-1] == "cuda>=12.2"


# Text with the mark in it is a result, not a banner. Hypothesis does try the mark: it draws on the constants of the
# modules that are loaded, and which those are depends on how the tests are run.
BANNERS = st.text().filter(lambda text: probing.MARK not in text)


@given(BANNERS, BANNERS, st.dictionaries(st.text(), st.text()))
def test_a_result_is_found_among_any_banners(before, after, record):
    assert probing.parse(f"{before}{probing.MARK}{json.dumps(record)}{after}") == [record]


@pytest.mark.parametrize(
    ("mounts", "expected"),
    [
        ("rootfs / rootfs rw\n/dev/sda1 / ext4 rw", False),
        ("rootfs / rootfs rw", True),
        ("/dev/sda1 / ext4 rw\ntmpfs /var/lib/a\\040b tmpfs rw", True),
        ("/dev/sda1 / ext4 rw\ntmpfs /var/lib/a tmpfs rw", False),
        ("tmpfs /run tmpfs rw\noverlay / overlay rw,lowerdir=/ro,upperdir=/run/up,workdir=/run/w", True),
        ("tmpfs / tmpfs rw\n/dev/nvme0n1 /var/lib xfs rw", False),
        ("/dev/zram0 / ext4 rw", True),
    ],
)
def test_a_store_in_ram(mounts, expected):
    assert disks.in_ram(mounts, "/var/lib/a b/containerd") == expected
