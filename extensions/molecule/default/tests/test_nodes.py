import json

import pytest
from lab.cluster import FOLDER

testinfra_hosts = ["ansible://kube_node"]
IMAGE = "pytorch/pytorch:2.13.0-cuda12.6-cudnn9-runtime"


@pytest.fixture
def entry(host):
    return json.loads((FOLDER / "report/report.json").read_text())["nodes"][host.check_output("hostname")]


def test_the_cpu_computed(entry):
    (device,) = entry["devices"]
    assert (entry["status"], entry["vendor"], entry["engine"]) == ("pass", "cpu", "nerdctl")
    assert device["ran_on"]["type"] == "cpu"
    assert device["matmul_tflops"]["float32"] > 0


def test_the_usual_name_runs_the_reported_torch(host, entry):
    script = "import torch; print(torch.__version__)"
    assert host.check_output("nerdctl run --rm --pull never %s python -c %s", IMAGE, script) == entry["torch_version"]


def test_the_node_holds_the_locked_digest(host, entry):
    (locked,) = json.loads((FOLDER / ".torchyard/lock.json").read_text())["images"][f"docker.io/{IMAGE}"]["platforms"].values()
    assert entry["image"]["digest"] == locked["digest"]
    assert set(host.check_output("nerdctl images --no-trunc --quiet").split()) == {locked["digest"]}


def test_no_container_is_left(host):
    assert host.check_output("nerdctl ps --all --quiet") == ""


def test_only_our_registry_is_configured(host, entry):
    assert host.file("/etc/containerd/certs.d").listdir() == [entry["image"]["local_reference"].partition("/")[0]]


def test_only_root_on_a_node_can_read_the_registry_and_not_write(host, entry):
    registry = entry["image"]["local_reference"].partition("/")[0]
    folder = f"/etc/containerd/certs.d/{registry}"
    curl = f"curl -s -o /dev/null -w '%{{http_code}}' --cacert {folder}/torchyard-ca.crt"
    manifest = f"https://{registry}/v2/docker.io/pytorch/pytorch/manifests/{entry['image']['digest']}"
    assert host.run(f"{curl} {manifest}").stdout == "401"
    with host.sudo("researcher"):
        assert [host.run(f"cat {folder}/{name}").failed for name in ("config.json", "hosts.toml")] == [True, True]
    curl += f" -H 'Authorization: Basic {json.loads(host.file(f'{folder}/config.json').content)['auths'][registry]['auth']}'"
    assert host.run(f"{curl} -H 'Accept: application/vnd.oci.image.manifest.v1+json' {manifest}").stdout == "200"
    assert host.run(f"{curl} -X DELETE {manifest}").stdout == "405"
    assert host.run(f"{curl} -X POST https://{registry}/v2/new/blobs/uploads/").stdout == "405"
    assert host.run(f"{curl} https://{registry.partition(':')[0]}:5002/v2/").rc == 7  # refused
