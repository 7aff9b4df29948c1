"""What today's engines need: their stores, their daemons' proxies, their limits, and their places beside kubelet."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import hardware
from lab.cache import CHECKOUT

from plugins.module_utils._engines import containerd, daemon_proxy, docker
from plugins.module_utils._engines.base import Container
from plugins.module_utils._engines.daemon_proxy import DaemonProxy
from plugins.module_utils._engines.known import engine_of, find_engine
from plugins.module_utils._node import options, prefetch, pull
from plugins.module_utils._node import state as node_state
from plugins.module_utils._problems import Failure
from plugins.module_utils._system import kubelet
from plugins.module_utils._system.diagnosis import diagnose
from plugins.module_utils._system.reference import parse_address
from plugins.module_utils._vendors.base import new_spec
from unit.builders import codes, digest, facts, plan
from unit.modules import pull_app

CLASSIC = {"DockerRootDir": "/big/docker", "DriverStatus": [["Backing Filesystem", "xfs"]], "Runtimes": {"runc": {}}, "CDISpecDirs": []}
DOCKER_29 = {
    **CLASSIC,
    "DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]],
    "Containerd": {"Address": "/run/other.sock"},
    "CDISpecDirs": ["/etc/cdi", "/var/run/cdi"],
}
ON_NFS = CHECKOUT.parent / "shared/cases/open/store-nfs-whiteout.txt"
PARAMS = {"engine": "auto", "containerd_namespace": None, "containerd_address": None, "apptainer_program": None, "hub": "/none"}


def docker_with(tree, info):
    tree.tool("docker", "version*", "29.2.0")
    tree.tool("docker", "info*", json.dumps(info))
    return find_engine(["docker"])


def test_docker_29_is_measured_where_containerd_keeps_its_images(tree, monkeypatch):
    monkeypatch.setattr(containerd, "root_folder", {"/run/other.sock": "/var/lib/containerd"}.get)
    stores = [docker_with(tree, info).facts for info in (CLASSIC, DOCKER_29)]
    assert [(each["store"], each["keeps_compressed"]) for each in stores] == [("/big/docker", False), ("/var/lib/containerd", True)]


def test_docker_with_cdi_needs_no_hook_and_keeps_one_that_it_has(tree):
    hardware.nvidia(tree)
    tree.write("/etc/cdi/nvidia.yaml", "cdiVersion: 0.5.0\nkind: nvidia.com/gpu\ndevices:\n- name: all\n")

    def outcome(info):
        engine = docker_with(tree, info)
        support = {**facts(tree, "podman")["support"], "hook": docker.process.which(docker.HOOK)}
        planned = plan({**facts(tree, "docker"), "engine": engine.facts, "support": support})
        return [code for code in codes(planned.problems) if code != "compatibility_unknown"] or engine.spec_flags(planned.spec)[0]

    assert (outcome(DOCKER_29), outcome(CLASSIC)) == ("--device=nvidia.com/gpu=all", ["toolkit_missing"])
    tree.tool(docker.HOOK, "*")
    assert outcome(DOCKER_29) == "--gpus=all"


def failure_of_a_pull(tree, printed, registry):
    engine = docker_with(tree, CLASSIC)
    tree.tool("docker", "pull*", printed, rc=1)
    with pytest.raises(Failure) as raised:
        pull._download(engine, f"head/a@{digest('a')}", pull.Registry(registry), None, {"timeout": 60, "retries": 0})
    return raised.value.problem


@pytest.mark.parametrize(
    ("printed", "of_an_upstream", "of_the_cluster"),
    [("toomanyrequests: wait", "pytorch_upstreams", "limit raised"), ("manifest unknown", "pytorch_images", "Mirror the image again")],
)
def test_a_refused_pull_has_the_remedy_for_whoever_refused(tree, printed, of_an_upstream, of_the_cluster):
    assert of_an_upstream in failure_of_a_pull(tree, printed, pull.NO_REGISTRY)["remedy"]
    assert of_the_cluster in failure_of_a_pull(tree, printed, parse_address("head", "address"))["remedy"]


@pytest.mark.skipif(not ON_NFS.exists(), reason="the shared cases are not beside this checkout")
def test_the_reported_store_on_nfs_is_to_be_moved(tree):
    found = failure_of_a_pull(tree, ON_NFS.read_text(), pull.NO_REGISTRY)
    assert (found["code"], found["category"], "local file system" in found["remedy"]) == ("store_unsupported", "setup", True)


def test_no_replica_is_blamed_for_a_store_that_cannot_hold_layers(tree, monkeypatch):
    engine = docker_with(tree, CLASSIC)
    tree.tool("docker", "pull*", "failed to register layer: operation not supported", rc=1)
    monkeypatch.setattr(engine, "has_name", lambda _reference: False)
    monkeypatch.setattr(node_state, "save", lambda _state, check: None)
    image = {"name": "a.test/a:1", "digest": digest("a")}
    with pytest.raises(Failure) as raised:
        prefetch.prefetch(engine, image, [{"address": "http://replica"}], {"files": []}, 60)
    assert raised.value.problem["code"] == "store_unsupported"


def test_a_podman_that_refuses_its_store_is_not_called_stopped(tree):
    tree.write("bin/podman", "#!/bin/sh\necho 'Error: backing file system is unsupported for this graph driver' >&2; exit 125", 0o755)
    with pytest.raises(Failure) as raised:
        find_engine(["podman"])
    assert raised.value.problem["code"] == "store_unsupported"


@pytest.mark.parametrize(
    "printed",
    [
        "failed to extract layer sha256:12: write /s/a: input/output error",
        "failed to extract layer sha256:12: archive/tar: invalid tar header: unknown",
        "failed to extract layer sha256:12: failed to mount /tmp/containerd-mount7: operation not permitted",
        "failed to register layer: mkdir /s/12: read-only file system",
        "error creating overlay mount to /s/merged: no such device",
        "error creating overlay mount to /s/merged: no such file or directory",
        "failed to create veth pair: operation not supported",
        "unable to join session keyring: unable to create session key: operation not permitted",
        "open /etc/docker/certs.d/head/ca.crt: permission denied",
        "Error response from daemon: unknown or invalid runtime name: nvidia",
        "unsupported media type application/x-model",
        "image has 404 layers and a size: 500 bytes",
    ],
)
def test_an_engines_other_faults_blame_neither_its_store_nor_a_limit_nor_the_registry(printed):
    assert diagnose("Pulling", printed, "engine_failed", "docker")["code"] == "engine_failed"


def test_podman_sets_no_limit_on_tasks_unless_the_site_does(tree):
    spec = {**new_spec("cpu"), "engine_args": ["--pids-limit=9000"]}
    argv = engine_of(facts(tree, "podman")["engine"]).run_argv(spec, Container("image", ["true"]))
    assert [flag for flag in argv if flag.startswith("--pids-limit")] == ["--pids-limit=-1", "--pids-limit=9000"]


def test_a_command_may_open_as_many_files_as_the_hard_limit_allows():
    script = 'ulimit -Sn 256; ulimit -Hn 1000; exec "$0" -IS "$1" sh -c "ulimit -Sn"'
    assert subprocess.check_output(["sh", "-c", script, sys.executable, CHECKOUT / "roles/pytorch/files/init.py"], text=True) == "1000\n"


@pytest.mark.parametrize(
    ("host", "no_proxy", "exempt"),
    [
        ("head", "", False),
        ("head", "localhost, HEAD", True),
        ("head", "head:5001", True),
        ("head", "head:443", False),
        ("head.example.org", "example.org", True),
        ("head.example.org", "*.example.org", True),
        ("example.org", ".example.org", False),
        ("badexample.org", "example.org", False),
        ("10.1.2.3", "10.0.0.0/8", True),
        ("10.1.2.3", "10.1.2.30,2.3", False),
        ("10.1.2.3", "10.1.2.3:5001", True),
        ("fd00::1", "[fd00::1]:5001", True),
        ("127.0.0.1", "", True),
        ("anything", "*", True),
    ],
)
def test_a_daemons_exceptions_are_read_as_go_reads_them(host, no_proxy, exempt):
    assert daemon_proxy.is_exempt(host, 5001, no_proxy) == exempt


@given(st.text(), st.text())
def test_a_host_that_is_listed_among_any_other_text_is_exempt(before, after):
    assert daemon_proxy.is_exempt("head", 5001, f"{before},head,{after}")


def test_a_detour_names_the_host_and_the_file_and_hides_the_login(tree):
    unit, drop_in = tree.write("containerd.service", "[Service]"), tree.write("http-proxy.conf", 'Environment="HTTPS_PROXY=x" "NO_PROXY=y"')
    tree.tool("systemctl", "show*", f"FragmentPath={unit}\nDropInPaths={drop_in}\nEnvironmentFiles=\n")
    proxy = DaemonProxy.from_environment("containerd", {"https_proxy": "http://me:s3cret@squid:3128", "NO_PROXY": "node1"})
    found = daemon_proxy.detour(proxy, parse_address("head:5001", "address"))
    assert found.message == "containerd sends its requests for head:5001 to the proxy http://***@squid:3128"
    assert found.remedy.startswith(f"Add head to NO_PROXY in {drop_in}, and run: ")
    assert daemon_proxy.detour(proxy, parse_address("http://head:5001", "address")) is None


@pytest.mark.parametrize(("version", "tool"), [("1.7.7", "nerdctl"), ("2.3.5", "ctr")])
def test_an_image_is_named_by_a_tool_that_downloads_nothing(tree, version, tool):
    for name in ("nerdctl", "ctr"):
        tree.write(f"bin/{name}", f"#!/bin/sh\necho {name} >{tree.root}/used\n", 0o755)
    engine = {**facts(tree)["engine"], "path": str(tree.root / "bin/nerdctl"), "version": version, "address": "/none"}
    engine_of(engine).tag(f"head:5001/a@{digest('a')}", "docker.io/lab/a:1")
    assert (tree.root / "used").read_text() == f"{tool}\n"


@pytest.fixture
def kubernetes_node(world, tree, monkeypatch):
    monkeypatch.setattr(kubelet, "KUBECONFIGS", (str(tree.write("kubelet.conf")),))
    tree.write("bin/ctr", f'#!/bin/sh\nshift 4\n[ "$2" != tag ] || exec {tree.root}/bin/nerdctl tag "$4" "$5"\n', 0o755)


def namespace():
    return options.chosen_engine(PARAMS, node_state.load()).facts["namespace"]


def test_a_new_node_of_kubernetes_gets_its_images_where_kubelet_looks(kubernetes_node, monkeypatch):
    assert namespace() == "k8s.io"
    monkeypatch.setenv("CONTAINERD_NAMESPACE", "ours")
    assert namespace() == "ours"


def test_a_node_that_has_our_images_in_the_default_namespace_stays_there(run, world, request):
    pull_app(run, world)
    request.getfixturevalue("kubernetes_node")
    assert namespace() == "default"


def test_k3s_is_found_by_its_socket_where_there_is_no_other_containerd(world, tree, monkeypatch):
    monkeypatch.delenv("CONTAINERD_ADDRESS")
    monkeypatch.setattr(containerd, "USUAL_SOCKET", str(tree.root / "usual.sock"))
    monkeypatch.setattr(kubelet, "RANCHER_SOCKET", str(tree.write("k3s.sock")))

    def socket_name(for_pods):
        return os.path.basename(find_engine(["nerdctl"], for_pods=for_pods).facts["address"])

    assert socket_name(False) == "k3s.sock"
    tree.write("usual.sock")
    assert (socket_name(False), socket_name(True)) == ("usual.sock", "k3s.sock")


@pytest.mark.parametrize("foreign", [{}, {"registry.example/theirs:1": None}])
def test_uninstall_removes_containerds_own_name_unless_somebody_else_has_the_image(kubernetes_node, run, world, foreign):
    pulled = pull_app(run, world)
    assert run("image_activate", name="lab/app:1")["changed"]
    assert world["images"]["localhost/pytorch:active"] == pulled["digest"]
    theirs = dict.fromkeys([digest("config"), *foreign], pulled["digest"])
    world.set(images={**world["images"], **theirs})
    run("_node_cleanup", everything=True)
    assert world["images"] == (theirs if foreign else {})
