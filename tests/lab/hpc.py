"""An HPC centre in the lab: a login node and two compute nodes with shared folders, Apptainer, modules and schedulers."""

import shlex

from . import daemon, guides, machines, repositories, tools
from .site import Site, each

HUB = "/shared/pytorch"
QUICK_BUILD = ["--mksquashfs-args=-comp lz4"]  # gzip takes minutes on two cores
SLURM = """
ClusterName=lab
SlurmctldHost={head.name}({head.address})
SlurmUser=root
AuthInfo=cred_expire=5
StateSaveLocation=/var/tmp
SlurmdSpoolDir=/var/tmp
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
GresTypes=gpu
{nodes}
PartitionName=batch Nodes=ALL Default=YES State=UP
"""
# One queue on this host, with ShARC's two resources.
GRID_ENGINE = r"""
export SGE_ROOT=/var/lib/gridengine
edit() { # qconf's editor must change the file's time
    printf '#!/bin/sh\nsed -i -E "%s" "$1"; touch -d tomorrow "$1"\n' "$1" >/tmp/editor; chmod +x /tmp/editor; shift
    EDITOR=/tmp/editor qconf "$@"
}
for try in $(seq 60); do qconf -sh && break; sleep 0.5; done
qconf -as "$(hostname)"
(qconf -sc; echo 'gpu gpu INT <= YES YES 0 0'; echo 'rmem rmem MEMORY <= YES YES 0 0') >/tmp/complexes; qconf -Mc /tmp/complexes
edit 's/^(schedule_interval).*/\1 0:0:1/' -msconf
edit "s/^(hostlist).*/\1 $(hostname)/; s/^(pe_list|load_thresholds).*/\1 NONE/; s/^(complex_values).*/\1 gpu=1,rmem=8G/" -aq all.q
pkill -KILL sge_execd || true  # Its init script would wait 30 s for it to end.
systemctl restart gridengine-exec
"""
# Runs a command on a terminal, and types a line at its first prompt.
AT_THE_PROMPT = """
import os, pty, sys
command, line = sys.argv[1:]
typed = []
def read(terminal):
    data = os.read(terminal, 4096)
    if b"$ " in data and not typed:
        typed.append(os.write(terminal, line.encode() + b"\\n"))
    return data
os.dup2(os.pipe()[0], 0)
sys.exit(pty.spawn(["bash", "-c", command], read) != 0)
"""


def enable_apptainer(machine):
    machine.sh(f"mknod -m 666 /dev/fuse c 10 229; ln -s {tools.from_conda('apptainer')}/bin/apptainer /usr/local/bin/")


def bind_in_every_sif(machine, *folders):
    """Name these folders in the machine's apptainer.conf, so that the builder's look into a new SIF finds a lent PyTorch too."""
    settings = tools.from_conda("apptainer") / "etc/apptainer/apptainer.conf"
    machine.write("/etc/apptainer.conf", settings.read_text() + "".join(f"bind path = {folder}\n" for folder in folders))
    machine.sh(f"mount --bind /etc/apptainer.conf {settings}")


def centre(folder, shares=()):
    """A Site with the login node as .login. c1 has Lmod, as the login node has, and c2 has Environment Modules."""
    disks = {"/shared": folder / "shared", "/home/researcher": folder / "home"}
    shares = [*map(tools.from_conda, tools.PROGRAMS), repositories.conda_channel(), repositories.small_wheels(), *shares]
    site = Site(folder, [], machines.Machine("head"))

    def boot(name):
        packages = ["environment-modules" if name == "c2" else "lmod", "python3-venv"]
        machine = site.boot(name, engine=None, packages=packages, shares=shares, disks=disks)
        enable_apptainer(machine)
        return machine

    site.login, *site.nodes = everyone = each(boot, ["front", "c1", "c2"])
    site.others = {"login": [site.login]}
    site.login.copy_in(tools.micromamba(), "/usr/local/bin/micromamba")
    site.login.sh("cp -r /root/.ssh ~researcher/; chown -R researcher: ~researcher")
    addresses = "".join(f"{machine.address} {machine.name}\n" for machine in everyone)
    each(lambda machine: machine.sh(f"printf %s {shlex.quote(addresses)} >>/etc/hosts"), everyone)
    site.variables.update(
        pytorch_hub=HUB,
        pytorch_verify_user="researcher",
        pytorch_conda_channels=[str(repositories.conda_channel())],
        pytorch_wheel_dir=str(repositories.small_wheels()),
        pytorch_apptainer_build_args=QUICK_BUILD,
    )
    return site


def as_researcher(machine, script, seconds=machines.COMMAND_SECONDS):
    """Run a script in a login shell, in the researcher's home. It ends at the first command that fails."""
    strict = shlex.quote(f"set -o pipefail; {script}")
    return machine.run(f"cd; exec bash -lec {strict}", "researcher", seconds)


def use(machine, script, module="pytorch", seconds=machines.COMMAND_SECONDS):
    """Run a script as the researcher with the module loaded, assert that it succeeds, and return its output."""
    done = as_researcher(machine, f"module load {module}; {script}", seconds)
    assert done.rc == 0, done.text
    return done.text


def computes_in_a_shell(machine, command):
    """Whether PyTorch's Python answers the researcher in the interactive shell that this command opens."""
    typed = "module load pytorch; pytorch-run python -c 'print(6 * 7007)'; exit"
    return "42042" in use(machine, shlex.join(["/usr/bin/python3", "-c", AT_THE_PROMPT, command, typed]), seconds=120)


def researchers_page(machine):
    return guides.Guide(machine.sh(f"cat {HUB}/README.md"), "the hub's README.md")


def start_slurm(head, nodes, resources="CPUs=1 RealMemory=4000", gres=""):
    config = SLURM.format(head=head, nodes="\n".join(f"NodeName={node.name} NodeAddr={node.address} {resources}" for node in nodes))

    def start(machine):
        machine.write("/etc/slurm/slurm.conf", config)
        machine.write("/etc/slurm/gres.conf", gres)
        machine.install("munge")
        machine.sh(f"printf %s {'lab' * 43} >/etc/munge/munge.key; systemctl restart munge")
        machine.install("slurm-client", *["slurmctld"] * (machine is head), *["slurmd"] * (machine in nodes))

    each(start, list(dict.fromkeys([head, *nodes])))
    daemon.wait_for("Slurm", lambda: head.run("sinfo -hN").text.count("idle") == len(nodes))


def start_grid_engine(machine):
    machine.sh(f"echo 'gridengine-common shared/gridenginemaster string {machine.name}' | debconf-set-selections")
    machine.install("gridengine-master", "gridengine-exec", "gridengine-client")
    machine.sh(GRID_ENGINE)


def remove_schedulers(machine):
    """Undo start_slurm and start_grid_engine, and end the jobs that are left."""
    packages = "slurmd slurmctld slurm-client gridengine-master gridengine-exec gridengine-client"
    if machine.run("systemctl is-active slurmctld").rc == 0:
        machine.sh("scancel --user=researcher")
        daemon.wait_for("Slurm's jobs to end", lambda: machine.sh("squeue --noheader") == "")
    machine.run("pkill -KILL sge_")
    machine.sh(f"DEBIAN_FRONTEND=noninteractive apt-get purge -yqq {packages}; rm -rf /etc/slurm")
