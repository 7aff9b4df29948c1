"""Draining in a real Slurm, metrics through a real node_exporter, and the examples in docs/monitoring."""

from lab import cluster, daemon, hpc, monitoring, nvidia_tools
from lab.cache import CHECKOUT
from lab.hardware import address

EXAMPLES = CHECKOUT / "docs/monitoring"
METRICS = "/var/lib/node_exporter"
CHECK = "pytorch-run --check --level=health --all-devices"
OURS = f"torchyard: memory_failed {address(1)}; until these pass: health"


def slurm_state(node):
    state, reason = node.sh("sinfo -hN -o '%T|%E'").strip().split("|")
    return state.rstrip("*"), reason  # A star stays for a while after slurmctld has started.


def test_runs_and_the_nodes_own_checks_drain_it_while_it_is_sick(empty_site):
    site = empty_site
    site.nodes = [node := site.boot("gpus")]
    nvidia_tools.plug(node)
    node.write("/usr/local/bin/nvidia-container-cli", "#!/bin/sh\n", "755")
    hpc.start_slurm(node, [node], "CPUs=1 Gres=gpu:2", "Name=gpu File=/dev/nvidia[0-1]\n")
    node.copy_in(monitoring.node_exporter(), "/usr/local/bin/node_exporter")
    node.sh(f"systemd-run node_exporter --collector.disable-defaults --collector.textfile --collector.textfile.directory={METRICS}")
    cluster.publish_tiny("lab/drain:1", env={"CUDA_VERSION": "12.2.0"})
    site.variables.update(pytorch_images={"nvidia": "lab/drain:1"}, pytorch_verify_level="none")
    site.variables.update(pytorch_drain=True, pytorch_metrics_dir=METRICS)

    def served():
        return node.sh("curl -sf --retry 5 --retry-connrefused http://127.0.0.1:9100/metrics").splitlines()

    site.play()
    assert {"torchyard_healthy 1", "node_textfile_scrape_error 0"} <= set(served())

    # A run drains, and a systemd timer resumes.
    nvidia_tools.set_states(node, ("healthy", "sick"))
    assert f"Drained in Slurm ({OURS}): gpus" in site.play("verify", fails=True).text
    assert slurm_state(node) == ("drained", OURS)
    problem = f'torchyard_problem{{category="hardware",code="memory_failed",pci_address="{address(1)}",severity="error"}} 1'
    assert {"torchyard_healthy 0", "torchyard_drained 1", problem} <= set(served())
    assert "Unable to allocate" in node.run("srun --immediate=2 --gres=gpu:1 true").text
    nvidia_tools.set_states(node, ("healthy", "hot"))
    for unit in ("torchyard-check@.service", "torchyard-check.timer"):
        node.copy_in(EXAMPLES / unit, f"/etc/systemd/system/{unit}")
    node.write("/etc/systemd/system/torchyard-check.timer.d/at-once.conf", "[Timer]\nRandomizedDelaySec=0\nAccuracySec=1\n")
    node.sh("systemctl enable --now torchyard-check.timer")
    daemon.wait_for("the timer's check", lambda: "torchyard_drained 0" in served())
    assert (slurm_state(node)[1], any('code="device_throttled"' in line for line in served())) == ("none", True)
    node.sh("systemctl disable --now torchyard-check.timer")

    # A check that cannot read the cards resumes nothing, and Slurm's words after a reboot leave the drain ours.
    nvidia_tools.set_states(node, ("healthy", "sick"))
    assert node.run(CHECK).rc == 1
    node.sh("mv /usr/local/bin/nvidia-smi /root/")
    assert (node.run(CHECK).rc, slurm_state(node)) == (1, ("drained", OURS))
    node.sh("mv /root/nvidia-smi /usr/local/bin/")
    nvidia_tools.set_states(node, ("healthy", "healthy"))
    node.sh("echo RebootProgram=/bin/true >>/etc/slurm/slurm.conf; systemctl restart slurmctld slurmd")
    daemon.wait_for("Slurm", lambda: node.run("scontrol reboot gpus").rc == 0)
    daemon.wait_for("the reboot", lambda: slurm_state(node)[1] == f"{OURS} : reboot issued")
    assert (node.run(CHECK).rc, slurm_state(node)[1]) == (0, f"{OURS} : reboot issued")  # It has not come back yet.
    node.sh("echo SLURMD_OPTIONS=-b >/etc/default/slurmd; systemctl restart slurmd; rm /etc/default/slurmd")  # as if it had booted
    daemon.wait_for("its return", lambda: slurm_state(node) == ("drained", f"{OURS} : reboot issued"))
    assert (node.run(CHECK).rc, slurm_state(node)[1]) == (0, "none")

    # Slurm's own health check drains and resumes, beside a running job.
    node.copy_in(EXAMPLES / "slurm-health-check", "/etc/slurm/torchyard-health-check")
    settings = "HealthCheckProgram=/etc/slurm/torchyard-health-check\\nHealthCheckInterval=2\\n"
    node.sh(f"printf '{settings}' >>/etc/slurm/slurm.conf; systemctl restart slurmctld slurmd")
    node.sh("cd /tmp; sbatch --gres=gpu:1 --wrap 'sleep 600'")
    daemon.wait_for("the job", lambda: " R " in node.sh("squeue"))
    nvidia_tools.set_states(node, ("healthy", "sick"))
    daemon.wait_for("the drain", lambda: slurm_state(node) == ("draining", OURS))
    nvidia_tools.set_states(node, ("healthy", "healthy"))
    daemon.wait_for("the resumption", lambda: slurm_state(node)[1] == "none")
    assert " R " in node.sh("squeue")

    # An admin's drain stays as it is, whether the node is sick or well.
    node.sh("scontrol update NodeName=gpus State=DRAIN Reason='new fans'")
    for state, status in (("sick", 1), ("healthy", 0)):
        nvidia_tools.set_states(node, ("healthy", state))
        assert (node.run("/etc/slurm/torchyard-health-check").rc, slurm_state(node)) == (status, ("draining", "new fans"))
    assert (site.play().changed, slurm_state(node)) == (0, ("draining", "new fans"))
    assert node.run("pytorch-run --check --level=health", "researcher").rc == 0
