"""What an HPC centre offers, used as an ordinary user would."""

import os
import re
import shlex
import shutil

import pytest
from lab import cluster, daemon, hardware, hpc, repositories, tools
from lab.hpc import HUB, as_researcher, use

SCRIPT = "import os, torch; print(os.getuid() > 0, torch.ones(3).sum().item(), torch.__file__)"
REBOOT = "rm -r /var/lib/torchyard /usr/local/lib/torchyard /usr/local/bin/pytorch-run"  # of a diskless node
NUMPY = "pytorch-run python -c 'import numpy; print(numpy.__version__, numpy.__file__)'"
# What playbooks and researchers leave on a machine, outside the shared folders.
LOCAL_PATHS = "var/lib/torchyard usr/local/lib/torchyard usr/local/bin/pytorch-run etc/profile.d"
SAVE = f"cd /; tar --create --file /root/saved.tar --ignore-failed-read {LOCAL_PATHS}"  # The login node has only some.
RESTORE = f"cd /; rm -rf {LOCAL_PATHS}; tar --extract --file /root/saved.tar"
# The head has a copy of the lock file, and refuses one that is older.
RECORDS = "/var/lib/torchyard/registry/torchyard-clusters"


def link_or_copy(source, destination):
    """Copy a file, or link it if it is a SIF, which is large and never written again."""
    if source.endswith(".sif"):
        os.link(source, destination)
    else:
        shutil.copy2(source, destination)


def replace_folder(source, destination):
    if destination.exists():
        shutil.rmtree(destination)
    shutil.copytree(source, destination, symlinks=True, copy_function=link_or_copy)


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """A centre after its first apptainer.yml, and a function that takes it back there. Building the SIF is slow."""
    site, saved = hpc.centre(tmp_path_factory.mktemp("centre")), tmp_path_factory.mktemp("saved")
    job = {"cpus": 1, "memory": "1G", "partition": "batch", "gpus": 0}
    site.variables.update(pytorch_binds=["/srv/debs:/data:ro"], pytorch_job=job)
    site.first = site.play("apptainer", pytorch_progress_interval=2)
    use(site.login, f"echo {shlex.quote(SCRIPT)} >script.py")

    everyone, head, variables = [site.login, *site.nodes], site.head, dict(site.variables)
    folders = {"hub": site.folder / HUB.lstrip("/"), "state": site.lock.parent}
    for name, folder in folders.items():
        replace_folder(folder, saved / name)
    for machine in everyone:
        machine.sh(SAVE)
    site.login.sh("cp -a ~researcher /root/saved-home")
    head.sh(f"tar --create --file /root/records.tar --directory {RECORDS} .")

    def restore():
        site.head, site.variables = head, dict(variables)
        for name, folder in folders.items():
            replace_folder(saved / name, folder)
        for machine in everyone:
            machine.sh(RESTORE)
        site.login.sh("find ~researcher -mindepth 1 -delete; cp -a /root/saved-home/. ~researcher")
        head.sh(f"tar --extract --file /root/records.tar --directory {RECORDS}")

    yield site, restore
    site.close()


@pytest.fixture
def centre(deployed):
    """The centre as its first apptainer.yml left it, with script.py in the researcher's home."""
    site, restore = deployed
    restore()
    return site


@pytest.fixture
def schedulers(centre):
    """Removes the scheduler that a test starts, since playbooks would find it in the next test."""
    yield
    for machine in (centre.login, *centre.nodes):
        hpc.remove_schedulers(machine)


def uninstall(centre):
    """Uninstall with the data, and return the files that are left in the hub and in /etc/profile.d."""
    centre.head = centre.boot("no-registry", engine=None)  # The lab's own head keeps its registry.
    centre.play("uninstall", pytorch_remove_registry_data=True)
    left = f"cd {HUB}; find . ! -type d ! -name '.torchyard-hub*'; find /etc/profile.d -name '*torchyard*'"
    return centre.login.sh(left).split()


def test_a_module_runs_pytorch_from_a_sif(centre):
    assert centre.first.statuses == {"c1": "pass", "c2": "pass"}
    assert re.search(r"Building docker.io/pytorch/pytorch:latest \(1 of 1\): \d+ s so far", centre.first.output)
    assert re.fullmatch(
        r"644 pytorch_latest_torch2\.[\d.]+_py3\.11_\w+_\w{12}\.sif\n", centre.login.sh(f"cd {HUB}/images; stat -c '%a %n' $(ls -A)")
    )
    assert centre.play("apptainer", pytorch_verify_level="none").changed == 0

    shadow = ".local/lib/python3.11/site-packages/torch"
    centre.nodes[1].sh(REBOOT)
    assert centre.play("verify", "--limit=c2").statuses["c2"] == "pass"
    use(centre.login, f"mkdir -p {shadow}; echo 1/0 >{shadow}/__init__.py")
    for machine in (centre.login, *centre.nodes):
        assert use(machine, "pytorch-run python script.py; python script.py").count("True 3.0 /opt/conda/") == 2


@pytest.fixture
def apptainers_users(centre):
    """Leaves the tests' user to the default. Gives a function that says who has started a container on the first node since."""
    node, folder = centre.nodes[0], tools.from_conda("apptainer") / "bin"
    centre.variables["pytorch_verify_user"] = ""
    node.sh("rm /usr/local/bin/apptainer; install -m 666 /dev/null /var/log/apptainer-users")
    noting = f'[ "$1" = --version ] || id -un >>/var/log/apptainer-users; PATH=$PATH:{folder} exec {folder}/apptainer "$@"'
    node.write("/usr/local/bin/apptainer", f"#!/bin/sh\n{noting}\n", "755")
    yield lambda: set(node.sh("cat /var/log/apptainer-users; : >/var/log/apptainer-users").split())
    node.sh(f"ln -sf {folder}/apptainer /usr/local/bin/")


def test_a_hub_is_tested_as_nobody_and_root_keeps_out_of_one_that_others_can_write(centre, apptainers_users):
    node = centre.nodes[0]
    level = "{{ 'full' if inventory_hostname == 'c1' else 'smoke' }}"
    run = centre.play("verify", pytorch_verify_level=level, pytorch_verify_network=True)
    assert (run.codes("c1"), run.codes("c2"), "pytorch_site_image" in run.text) == (["compile_broken"], [], True)  # It has no compiler.
    assert apptainers_users() == {"nobody"}
    assert node.sh("bash -lec 'module load pytorch; pytorch-run id -un'") == "root\n"
    assert apptainers_users() == {"root"}

    node.sh(f"chown nobody {HUB}; chmod 777 {HUB}")
    assert "cpu: PASS" in node.sh("cd; pytorch-run --check --level=smoke --all-devices")
    refused = node.run("pytorch-run true")
    assert (refused.rc, f"others can write {HUB}" in refused.text, apptainers_users()) == (125, True, {"nobody"})
    assert "hub_untrusted" in centre.play("apptainer", fails=True).output
    assert node.sh("ls /run | grep torchyard-home || true") == ""
    for machine in (centre.login, node):
        journal = machine.sh("journalctl --output=cat")
        assert ("Invoked with" in journal, "from __future__" in journal) == (True, False)


def test_the_sites_own_module_stays_the_default_and_ours_can_take_another_name(centre):
    which = 'echo "$THEIRS$PYTORCH_RELEASE"'
    ours = use(centre.nodes[0], which)
    centre.login.write("/shared/modules/pytorch/1.9", "#%Module1.0\nsetenv THEIRS 1.9\n")
    for node in centre.nodes:  # Lmod and Environment Modules
        node.write("/etc/profile.d/site.sh", "module use /shared/modules\n")
        assert [use(node, which, name) for name in ("pytorch", "pytorch/apptainer")] == ["1.9\n", ours]

    centre.variables.update(pytorch_module_name="ml-torch", pytorch_verify_level="none")
    assert f"Module ml-torch/{ours.strip()} is in" in centre.play("apptainer").text
    centre.play("prune")
    assert centre.login.sh(f"ls {HUB}/modulefiles") == "ml-torch\n"
    for node in centre.nodes:
        assert (use(node, which), use(node, f"{which}; pytorch-run true", "ml-torch")) == ("1.9\n", ours)


def test_apptainer_behaves_like_the_other_engines(centre):
    node, folder = centre.nodes[0], shlex.quote('it\'s: a "big" $run, no')
    script = 'pwd; test -e /data/Packages && ! touch /data/new 2>/dev/null && echo "$A $B $SLURM_JOB_ID $OTHER"'
    text = use(node, f"mkdir {folder}; cd {folder}; A='$(id)' SLURM_JOB_ID=5 OTHER=x pytorch-run -e A -e 'B=`id`,\"' sh -c '{script}'")
    assert text == f'/home/researcher/{shlex.split(folder)[0]}\n$(id) `id`," 5 x\n'
    assert as_researcher(node, "pytorch-run sh -c 'exit 7'").rc == 7
    wait = "for i in $(seq 300); do [ -e up ] && break; sleep 0.1; done"
    assert (
        as_researcher(
            node, f"pytorch-run sh -c 'trap \"exit 42\" TERM; touch up; while sleep 0.1; do :; done' & {wait}; kill $!; wait $!"
        ).rc
        == 42
    )
    assert node.sh("cd; sudo pytorch-run id -u", user="deploy") == node.sh("id -u deploy")


def test_extra_packages_leave_numpy_alone(centre):
    before = use(centre.nodes[0], NUMPY)
    use(centre.login, "pytorch-run --install numexpr line_profiler")
    assert use(centre.nodes[0], "pytorch-run python -c 'import numexpr; print(numexpr.evaluate(\"6 * 7\"))'") == "42\n"
    refused = as_researcher(centre.login, "module load pytorch; pytorch-run --install tabulate scipy==1.10.1")
    assert (refused.rc, f"cannot work with the image's numpy {before.split()[0]}" in refused.text) == (1, True)
    assert "tabulate" not in use(centre.nodes[0], "pytorch-run pip list")
    assert use(centre.nodes[0], NUMPY) == before
    profiled = use(
        centre.nodes[0], r"printf '@profile\ndef f():\n    return 1\nf()\n' >slow.py; pytorch-run python -m kernprof -l -v slow.py"
    )
    assert re.search(r"3 +1 .*return 1", profiled)


def test_a_conda_environment_passes_and_a_failed_update_leaves_it_working(centre):
    centre.variables["pytorch_env_packages"] = ["torchvision"]
    run = centre.play("python_env")
    assert [(node["status"], node["engine"], node["torch_version"]) for node in run.nodes.values()] == [
        ("pass", "conda", repositories.TORCH)
    ] * 2
    assert centre.play("python_env", pytorch_verify_level="none").changed == 0

    run = centre.play("python_env", fails=True, pytorch_env_torch="9.9.9")
    assert (run.codes("c1"), bool(re.search(r"pytorch =+9\.9\.9.* does not exist", run.text))) == (["build_failed"], True)
    assert len(centre.login.sh(f"ls {HUB}/envs").split()) == 1
    assert use(centre.nodes[1], "python script.py; python -c 'import torchvision'", "pytorch/conda").startswith(
        f"True 3.0 {HUB}/envs/conda-"
    )
    assert "/opt/conda/" in use(centre.nodes[1], NUMPY)  # The default has not moved.
    assert uninstall(centre) == []


def test_a_login_node_without_a_gpu_solves_to_a_cuda_build(centre):
    hardware.plug(centre.nodes[0], hardware.nvidia, driver="550.54.15")
    try:
        run = centre.play("python_env", "--check", "--limit=c1", pytorch_env_torch=repositories.CUDA_TORCH, pytorch_env_packages=[])
    finally:
        hardware.unplug(centre.nodes[0])
    assert re.search(rf"c1 +2 x NVIDIA H100.* conda/pytorch:{repositories.CUDA_TORCH}-cuda12", run.output)


def output_of(centre, name):
    """What a job has written to this file so far."""
    path = centre.folder / "home" / name
    return path.read_text() if path.exists() else ""


def test_training_resumes_after_a_requeue_and_a_test_through_slurm_waits_for_it(centre, schedulers):
    hpc.start_slurm(centre.login, centre.nodes)
    use(centre.login, 'cp "$PYTORCH_HUB"/jobs/* .')
    submit = "sbatch --parsable --nodelist=c1 --output=train.out train.slurm --steps 9999999"
    submitted = as_researcher(centre.login, submit)
    assert submitted.rc == 0, submitted.text
    job = submitted.text.strip()
    daemon.wait_for("a checkpoint", lambda: "saved" in output_of(centre, "train.out"))
    use(centre.login, f"scontrol requeue {job}")
    daemon.wait_for("the job to resume", lambda: re.search(r"resuming after step (\d+)\nstep", output_of(centre, "train.out")))
    resumed, following = re.search(r"resuming after step (\d+)\nstep (\d+)", output_of(centre, "train.out")).groups()
    assert 200 <= int(resumed) < int(following) <= int(resumed) + 200

    run = centre.play("verify", "--limit=c1", fails=True, pytorch_verify_through="slurm", pytorch_slurm_wait=2)
    assert (run.statuses["c1"], run.codes("c1")) == ("untested", ["device_busy"])
    use(centre.login, f"scancel {job}")
    assert centre.play("verify", "--limit=c1", pytorch_verify_through="slurm").statuses["c1"] == "pass"
    assert re.search(r"JobName=torchyard UserId=researcher.*JobState=COMPLET", centre.login.sh("scontrol --oneliner show job"))


def test_a_dynamic_node_of_slurm_is_tested_as_nobody_in_a_job_of_roots(centre, schedulers, apptainers_users):
    node = centre.nodes[0]
    hpc.start_slurm(centre.login, [node])
    shape = re.search(r"CPUs=.*RealMemory", node.sh("slurmd -C"))[0]
    for machine in (centre.login, node):
        machine.sh(f"sed -i 's/^NodeName=.*/NodeName=future1 {shape}=100 State=FUTURE/' /etc/slurm/slurm.conf")
    node.sh("systemctl stop slurmd; echo SLURMD_OPTIONS=-F >/etc/default/slurmd")
    centre.login.sh("systemctl stop slurmctld; rm -f /var/tmp/*_state*; systemctl start slurmctld")
    node.sh("systemctl start slurmd")
    daemon.wait_for("the node to register", lambda: "idle" in centre.login.run("sinfo -hN").text)

    for through in ("direct", "slurm"):
        assert centre.play("verify", "--limit=c1", pytorch_verify_through=through).statuses["c1"] == "pass"
    assert apptainers_users() == {"nobody"}
    assert re.search(r"JobName=torchyard UserId=root.*JobState=COMPLET.* NodeList=future1", centre.login.sh("scontrol --oneliner show job"))


def test_the_scripts_run_under_grid_engine(centre, schedulers):
    node = centre.nodes[0]
    hpc.start_grid_engine(node)
    centre.play(
        "apptainer", "--limit=c1", pytorch_verify_level="none", pytorch_schedulers=["gridengine"], pytorch_job={"gpus": 1, "memory": "2G"}
    )
    assert "#$ -l gpu=1\n#$ -l rmem=2G" in node.sh(f"cat {HUB}/jobs/check.sge")
    page = hpc.researchers_page(node)
    assert hpc.computes_in_a_shell(node, page.command("qrsh"))
    use(node, page.command('cp "$PYTORCH_HUB"/jobs/') + "; echo '-sync y' >.sge_request")  # qsub then returns the job's status.
    for script, expected in (("check.sge", r"JOB_ID.*cpu: PASS"), ("train.sge", "step 2000: loss")):
        done = as_researcher(node, f"module load pytorch; {page.command(ending=script)}", seconds=300)
        output = use(node, "cat *.o[0-9]*; rm *.o[0-9]*")
        assert (done.rc, bool(re.search(expected, output, re.DOTALL))) == (0, True), done.text + output


def test_a_definition_builds_once_and_older_versions_stay_loadable(centre):
    cluster.publish_tiny("lab/base:1", files={"usr/bin/python3": '#!/bin/sh\nshift 3; exec "$@"'})  # enough of a Python for the launcher
    (centre.folder / "site.def").write_bytes(
        b"\xef\xbb\xbfBootstrap: docker\r\nFrom: lab/base:1\r\n%files\r\n note /\r\n%post\r\n cp /note /built\r\n"
    )
    centre.variables.update(pytorch_site_image={"definition": "site.def"}, pytorch_verify_level="none")
    for note in ("one", "two"):
        (centre.folder / "note").write_text(note)
        assert centre.play("apptainer").changed
        assert use(centre.nodes[1], "pytorch-run cat /built") == note
    assert centre.play("apptainer").changed == 0
    assert "docker.io/lab/base:1" in centre.lock.read_text()
    assert use(centre.nodes[0], "pytorch-run cat /built", "pytorch/apptainer-2") == "one"
    assert "True 3.0" in use(centre.nodes[1], "pytorch-run python script.py", f"pytorch/{repositories.TORCH}-apptainer-1")

    (centre.folder / "site.def").write_text("Bootstrap: docker\nFrom: lab/base:1\n%post\n no-such-program\n")
    assert "no-such-program: not found" in centre.play("apptainer", fails=True).text
    assert use(centre.nodes[0], "pytorch-run cat /built") == "two"
    centre.nodes[1].sh(REBOOT)
    centre.play("rollback")
    assert [use(node, "pytorch-run cat /built") for node in centre.nodes] == ["one", "one"]


def test_prune_removes_retired_versions_and_uninstall_the_rest(centre):
    [first] = centre.login.sh(f"ls {HUB}/images").split()
    foreign = "tensorflow_202512250930.sif"
    centre.use_tiny("lab/retired:1")
    centre.play("apptainer")
    centre.play("rollback")
    centre.login.sh(f"rm {HUB}/modulefiles/pytorch/apptainer-2; touch {HUB}/images/{foreign} {HUB}/modulefiles/pytorch/mine")
    [retired] = set(centre.login.sh(f"ls {HUB}/images").split()) - {first, foreign}
    named = centre.play("prune", "--check").text
    assert (f"{HUB}/images/{retired}" in named, foreign in named) == (True, False)
    centre.play("prune")
    assert centre.login.sh(f"ls {HUB}/images").split() == [first, foreign]
    assert use(centre.nodes[0], "pytorch-run python script.py").startswith("True 3.0")
    assert sorted(uninstall(centre)) == [f"./images/{foreign}", "./modulefiles/pytorch/mine"]
