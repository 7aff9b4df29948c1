"""Today's engines and the likenesses of RHEL 8 and Ubuntu 20.04, beside the lab's usual nodes."""

import json
import re

import pytest
from lab import cluster, daemon, hpc, images, nvidia_tools, systems, tools
from lab.hardware import uuid
from lab.kubernetes import Kubernetes
from lab.machines import OLDEST_PYTHON
from lab.site import each, file_in_image

LIMITS = "ulimit -Sn; ulimit -Hn; cat /sys/fs/cgroup/pids/pids.max /sys/fs/cgroup/pids.max 2>/dev/null; true"
# Nothing listens on this proxy's port.
DAEMON_PROXY = "[Service]\nEnvironment=HTTPS_PROXY=http://user:s3cret@127.0.0.1:9 NO_PROXY={}\n"
ANOTHER_ON_5011 = """
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=other -keyout /root/other.pem -out /root/other.pem 2>/dev/null
systemd-run openssl s_server -www -accept 6000 -cert /root/other.pem
iptables -t nat -A OUTPUT -p tcp --dport 5011 -j REDIRECT --to-ports 6000
"""
SLURM_IN_OPT = """
systemctl stop slurmd
mkdir -p /opt/slurm/bin /opt/slurm/sbin
mv /usr/bin/{scontrol,sinfo,srun} /opt/slurm/bin; mv /usr/sbin/slurmd-wlm /opt/slurm/sbin; mv /etc/slurm /opt/slurm/etc
ln -s slurmd-wlm /opt/slurm/sbin/slurmd
systemd-run --property=PrivateTmp=yes --setenv=SLURM_CONF=/opt/slurm/etc/slurm.conf /opt/slurm/sbin/slurmd -D
"""


def use_omnias_ansible(site):
    """Omnia pins ansible-core 2.16, which takes the system's Python whatever else is installed."""
    site.ansible = str(tools.oldest_ansible() / "bin/ansible-playbook")
    site.variables["ansible_python_interpreter"] = "auto_silent"


def test_one_run_serves_every_kind_of_node_and_a_second_changes_nothing(site):
    kubernetes = Kubernetes(site)
    kinds = {
        "nerdctl24": lambda name: systems.current_nerdctl(site, name),
        "podman5": lambda name: systems.current_podman(site, name),
        "docker26": lambda name: systems.current_docker(site, name),
        "rhel8": lambda name: systems.rhel_8(site, name),
        "ubuntu20": lambda name: systems.ubuntu_20_04(site, name),
        "podman4": lambda name: site.boot(name, engine="podman"),
        "docker20": lambda name: site.boot(name, engine="docker"),
        "apptainer": lambda name: systems.apptainer(site, name),
        "kube": kubernetes.add_node,
        "rke2": kubernetes.add_rke2_node,
    }
    booted = dict(zip(kinds, each(lambda name: kinds[name](name), kinds)))
    booted["rhel8"].sh("dnf install -qy python3.11")
    booted["ubuntu20"].sh(f"ln -s {OLDEST_PYTHON}/bin/python3.9 /usr/bin/")
    site.nodes, site.head = [*site.nodes[:2], *booted.values()], systems.current_registry_host(site, "head3")
    site.use_lent_torch("lab/every-kind:1")
    site.variables.update(pytorch_verify_concurrency=3, pytorch_pull_concurrency=3, pytorch_apptainer_build_args=hpc.QUICK_BUILD)

    run = site.play()
    assert {name: (node["status"], node["problems"]) for name, node in run.nodes.items()} == {
        node.name: ("pass", []) for node in site.nodes
    }
    assert 'ExecStart="/usr/local/bin/registry"' in site.head.sh("systemctl cat torchyard-registry")
    again = site.play()
    assert (again.changed, set(again.statuses.values())) == (0, {"pass"})

    for node in [node for node in site.nodes if node.name != "apptainer"]:
        soft, hard, tasks = node.sh(f"cd; pytorch-run sh -c '{LIMITS}' 2>/dev/null").split()
        assert (soft, tasks) == (hard, "max"), node.name

    site.play("uninstall", pytorch_remove_registry_data=True)
    for name, engine in (("nerdctl24", "nerdctl"), ("podman5", "podman"), ("docker26", "docker"), ("rhel8", "podman")):
        assert booted[name].sh(f"{engine} images --all --quiet 2>/dev/null") == ""


@pytest.mark.parametrize("ansible", ["2.16", "usual", "newest"])
def test_a_node_whose_python_is_too_old_names_the_package_and_then_finds_it(site, ansible):
    site.nodes = rhel, ubuntu = systems.rhel_8(site, "rhel8"), systems.ubuntu_20_04(site, "ubuntu20")
    site.use_tiny("lab/python:1")
    if ansible == "2.16":
        use_omnias_ansible(site)
    if ansible == "newest":
        site.ansible = str(tools.newest_ansible() / "bin/ansible-playbook")
    run = site.play(fails=True)
    assert (run.codes("rhel8"), run.codes("ubuntu20")) == (["python_missing"], ["python_missing"])
    assert re.search("is Python 3.6.*dnf install python3.11", str(run.nodes["rhel8"]["problems"]))
    assert re.search("is Python 3.8.*apt-get install python3.9", str(run.nodes["ubuntu20"]["problems"]))

    rhel.sh("dnf install -qy python3.11")
    ubuntu.sh(f"ln -s {OLDEST_PYTHON}/bin/python3.9 /usr/bin/")
    assert site.play().codes("rhel8") == []
    assert "podman run " in rhel.sh("cd; sudo pytorch-run --dry-run", user="deploy")
    assert "Use sudo /usr/local/bin/pytorch-run" in rhel.run("cd; pytorch-run id", user="researcher").text

    own_play = site.folder / "own.yml"
    tasks = [{"torchyard.cluster.accelerator_facts": {}}, {"ansible.builtin.assert": {"that": "accelerator.vendor == 'cpu'"}}]
    own_play.write_text(json.dumps([{"hosts": "kube_node", "gather_facts": False, "tasks": tasks}]))
    site.play(str(own_play))
    site.play("uninstall")
    assert rhel.run("test -L /usr/bin/pytorch-run").rc == 1


def test_a_registry_host_like_rhel_8_gets_skopeo_from_dnf_and_its_firewall_is_named_or_opened(site):
    site.nodes, site.head = site.nodes[:1], systems.rhel_8(site, "rhel8")
    site.head.sh("dnf install -qy python3.11")
    cluster.publish("library/registry:2.8.3", [images.base_layer(), images.registry_layer()])
    site.use_tiny("lab/firewall:1")
    use_omnias_ansible(site)

    def open_ports():
        return [site.head.sh(f"firewall-cmd {kind} --list-ports").split() for kind in ("", "--permanent")]

    site.head.sh("dnf install -qy containerd.io")  # as on Omnia's own host
    run = site.play(fails=True)
    assert (run.codes("node1"), "Put another host in the group pytorch_registry_server" in run.text) == (["package_failed"], True)
    site.head.sh("rpm --erase containerd.io")

    run = site.play(fails=True, pytorch_retries=0)
    assert run.codes("node1") == ["registry_unreachable"]
    assert "firewall-cmd --zone=public --add-port=5001/tcp --permanent" in run.text
    assert ("skopeo-1-1" in site.head.sh("rpm -q skopeo"), open_ports()) == (True, [[], []])
    assert "port_closed" in site.play("pytorch", "--check").text

    site.head.sh("firewall-cmd --add-port=6817/tcp")
    site.variables["pytorch_registry_open_firewall"] = True
    assert site.play().codes("node1") == []
    assert (open_ports(), site.play().changed) == ([["5001/tcp", "6817/tcp"], ["5001/tcp"]], 0)
    site.play("uninstall")
    assert open_ports() == [["6817/tcp"], []]


def test_a_slurm_off_path_whose_jobs_have_a_private_tmp_runs_the_probe(site):
    site.nodes = [node := site.boot("slurm", engine="podman")]
    site.use_lent_torch("lab/private-tmp:1")
    hpc.start_slurm(node, [node])
    node.sh(SLURM_IN_OPT)
    daemon.wait_for("slurmd", lambda: node.run("SLURM_CONF=/opt/slurm/etc/slurm.conf /opt/slurm/bin/srun --immediate=2 true").rc == 0)
    assert site.play().nodes["slurm"]["status"] == "pass"
    assert site.play("verify", pytorch_verify_through="slurm").nodes["slurm"]["status"] == "pass"


def test_a_port_that_only_a_firewall_rule_publishes_stops_the_run_before_any_change(site):
    """Omnia's registry is published so, by nerdctl 1.7."""
    site.nodes, site.head = site.nodes[:1], site.boot("omnia", engine=None)
    redirect = f"-p tcp --dport 5001 -m addrtype --dst-type LOCAL -j DNAT --to-destination {cluster.UPSTREAM}"
    site.head.sh(f"iptables -t nat -A OUTPUT {redirect}; iptables -t nat -A PREROUTING {redirect}")
    site.use_tiny("lab/clash:1")
    for arguments in (["--check"], []):
        run = site.play("pytorch", *arguments, fails=True)
        assert (run.changed, "Port 5001" in run.text, "Set pytorch_registry_port to a free port, such as 5011." in run.text) == (
            0,
            True,
            True,
        )
    assert "such as 5011" in site.play("local_repo", fails=True, pytorch_mirror_vendors=["cpu"]).text
    assert site.head.run("which skopeo || id torchyard-registry || ls /var/lib/torchyard").rc != 0
    assert not site.lock.exists()
    assert site.play(pytorch_registry_port=5011).codes("node1") == []

    # Another registry that comes later is named too.
    site.head.sh(ANOTHER_ON_5011)
    assert "a free port, such as 5021" in site.play(fails=True, pytorch_registry_port=5011).text


def test_a_daemon_with_a_proxy_of_its_own_is_told_what_to_add_and_where(site):
    site.nodes = systems.current_nerdctl(site, "containerd"), systems.current_docker(site, "docker")
    site.use_tiny("lab/proxy:1")

    def set_proxies(no_proxy):
        for node in site.nodes:
            node.write(f"/etc/systemd/system/{node.name}.service.d/http-proxy.conf", DAEMON_PROXY.format(no_proxy))
            node.sh(f"systemctl daemon-reload; systemctl reset-failed; systemctl restart {node.name}")

    set_proxies("localhost")
    run = site.play(fails=True, pytorch_retries=0)
    for node in site.nodes:
        (problem,) = run.nodes[node.name]["problems"]
        assert problem["code"] == "proxy_failed"
        assert f"Add {site.head.address} to NO_PROXY in /etc/systemd/system/{node.name}.service.d/http-proxy.conf" in problem["remedy"]
    assert "s3cret" not in run.output
    set_proxies("10.213.0.0/16")
    run = site.play()
    assert (run.codes("containerd"), run.codes("docker")) == ([], [])


def test_nerdctl_2_4_names_an_image_whose_compressed_layers_are_gone_without_the_registry(site):
    site.nodes = [node := systems.current_nerdctl(site, "nerdctl24")]
    site.use_tiny("lab/tag:1")
    site.play()
    site.use_tiny("lab/tag:2")
    site.play()
    node.sh(f"ctr content delete {images.base_layer()['digest']}")  # as discard_unpacked_layers does
    site.head.sh("systemctl stop torchyard-registry")
    node.sh("nerdctl rmi docker.io/lab/tag:1")
    site.play("rollback")
    assert file_in_image(node, "lab/tag:1", "/etc/image") == "lab/tag:1"


@pytest.mark.parametrize("boot", [systems.current_docker, systems.current_nerdctl])
def test_an_engine_with_containerds_store_and_cdi_is_measured_there_and_needs_no_hook(site, boot):
    site.nodes = [node := boot(site, "gpus")]
    nvidia_tools.plug(node)
    cluster.publish_python("lab/no-driver:1", env={"CUDA_VERSION": "12.2.0"})
    site.variables.update(pytorch_images={"nvidia": "lab/no-driver:1"}, pytorch_install_nvidia_toolkit=True, pytorch_verify_level="none")
    assert site.play().codes("gpus") == []
    engine = json.loads(node.sh("cat /var/lib/torchyard/state.json"))["active"]["engine"]
    assert (engine["store"], engine.get("keeps_compressed", True)) == ("/var/lib/containerd", True)
    assert node.sh("cd; pytorch-run nvidia-smi --query-gpu=uuid --format=csv,noheader 2>/dev/null").split() == [uuid(0), uuid(1)]
