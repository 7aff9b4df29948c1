import pytest

testinfra_hosts = ["ansible://pytorch_registry_server"]
UPLOAD = "curl -sk -o /dev/null -w '%{http_code}' -X POST https://127.0.0.1:5002/v2/new/blobs/uploads/"
LOGIN = "torchyard:$(cat /etc/torchyard/registry/password)"
CERTIFICATE = " --cert /etc/torchyard/registry/push/client.cert --key /etc/torchyard/registry/push/client.key"


@pytest.mark.parametrize("unit", ["torchyard-registry", "torchyard-registry-push"])
def test_the_registry_runs_without_root_and_starts_at_boot(host, unit):
    service = host.service(unit)
    assert service.is_running
    assert service.is_enabled
    assert host.check_output(f"ps -o uid= {service.systemd_properties['MainPID']}").strip() != "0"


def test_the_package_starts_no_registry_of_its_own(host):
    assert not host.socket("tcp://5000").is_listening
    assert host.service("docker-registry").is_masked


def test_only_root_can_push(host):
    assert host.run(UPLOAD + CERTIFICATE).stdout == "202"
    with host.sudo("researcher"):
        assert host.run(UPLOAD).stdout == "000"
        assert host.run(UPLOAD + CERTIFICATE).stdout == "000"
        assert host.run("touch /var/lib/torchyard/registry/docker/registry/new").failed


def test_only_the_needed_image_is_mirrored(host):
    assert host.check_output(f"curl -sk -u {LOGIN} https://127.0.0.1:5001/v2/_catalog") == '{"repositories":["docker.io/pytorch/pytorch"]}'
