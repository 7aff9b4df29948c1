"""A researcher's own habits keep working after "module load", with a SIF as with a conda environment."""

import json
import re
import shlex

import pytest
from lab import cluster, daemon, hpc, images, repositories
from lab.hpc import HUB, as_researcher, use

SIF, CONDA = "pytorch/apptainer", "pytorch/conda"
PREFIXES = {SIF: "/opt/conda/", CONDA: f"{HUB}/envs/"}
both_kinds = pytest.mark.parametrize("module", [SIF, CONDA])
WHERE = "import torch; print(torch.__file__)"
TORCHRUN = "torchrun --standalone --local-addr=127.0.0.1"
PROJECT = '[project]\nname = "mine"\nversion = "1"\n[project.scripts]\nmine = "mine:main"\n'
CLIENT = """
import sys
from jupyter_client.manager import start_new_kernel

manager, client = start_new_kernel(kernel_name=sys.argv[1], startup_timeout=120)
cell = "import torch; print(torch.__file__, torch.ones(6).sum().item() * 7)"
reply = client.execute_interactive(cell, timeout=120)
manager.shutdown_kernel(now=True)
sys.exit(reply["content"]["status"] != "ok")
"""
# Nothing in it knows of Slurm or of us. It ends once it has resumed.
LIGHTNING = """
import lightning, torch

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def on_train_start(self):
        self.first = self.global_step
        print(f"from step {self.first} in {torch.__file__}", flush=True)

    def training_step(self, batch, _index):
        if self.global_step == self.first + 5:
            print("training", flush=True)
            self.trainer.should_stop = self.first > 0
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)

trainer = lightning.Trainer(max_epochs=-1, enable_progress_bar=False, logger=False, enable_checkpointing=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(1000, 4)))
print("finished", flush=True)
"""
# Prints each signal. At the end it loads what it has not read from the image before.
LISTENER = """
import os, signal, time
for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM):
    signal.signal(number, lambda number, _frame: os.write(1, f"got {number}\\n".encode()))
print("listening", flush=True)
while not os.path.exists("finish"):
    time.sleep(0.1)
import torch
print("computed", torch.ones(3).sum().item(), flush=True)
"""


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """A centre with both kinds, Slurm, and a scratch folder on c1 that its settings do not name."""
    site = hpc.centre(tmp_path_factory.mktemp("centre"), shares=[repositories.project_wheels()])
    try:
        job = {"cpus": 1, "memory": "1G", "gpus": 0}
        site.variables.update(pytorch_wheel_dir=str(repositories.project_wheels()), pytorch_verify_level="none", pytorch_job=job)
        site.variables.update(pytorch_images={"cpu": "lab/shell:1"})
        cluster.publish_torch("lab/shell:1", images.bash_files())
        hpc.start_slurm(site.login, site.nodes)
        site.play("apptainer")
        site.play("python_env")
        yield site
    finally:
        site.close()


@pytest.fixture
def centre(deployed):
    """The centre with an empty home, an empty scratch folder and no job."""
    deployed.login.sh("scancel --user=researcher")
    daemon.wait_for("Slurm's jobs to end", lambda: deployed.login.sh("squeue --noheader") == "")
    deployed.login.sh("find ~researcher -mindepth 1 -delete")
    deployed.nodes[0].sh("rm -rf /scratch /archive; install -d -o researcher /scratch /archive")
    return deployed


@pytest.fixture
def node(centre):
    return centre.nodes[0]


def write(machine, path, text):
    use(machine, f'mkdir -p "$(dirname {path})"; printf %s {shlex.quote(text)} >{path}')


def test_the_pages_first_steps_shell_check_and_profiler(centre):
    login, page = centre.login, hpc.researchers_page(centre.login)
    first_steps = [*page.block("module use"), *page.block("torch.__version__"), page.command("--install line_profiler")]
    assert repositories.TORCH in use(login, "\n".join(first_steps))
    assert hpc.computes_in_a_shell(login, page.command("srun"))
    assert "cpu: PASS" in use(login, page.command("pytorch-run --check"))
    copy, add_profile = page.command('cp "$PYTORCH_HUB"/jobs/'), "sed -i 's/^def train/@profile\\n&/' train_example.py"
    assert "Function: train" in use(login, f"{copy}; {add_profile}; {page.command('kernprof')}")


@pytest.mark.parametrize(
    ("script", "module", "patterns"),
    [
        ("check.slurm", CONDA, [rf"Host +c\d\n.*{HUB}/envs/.*SLURM_JOB_ID.*cpu: PASS"]),
        ("train.slurm", SIF, ["step 2000: loss"]),
        ("multinode.slurm", SIF, ["rank 0 of 2", "rank 1 of 2", "step 2000: loss"]),
    ],
)
def test_the_pages_slurm_jobs(centre, script, module, patterns):
    page = hpc.researchers_page(centre.login)
    job = use(centre.login, "; ".join([page.command('cp "$PYTORCH_HUB"/jobs/'), page.command(ending=script)]), module).split()[-1]
    daemon.wait_for("the job to end", lambda: centre.login.sh("squeue --noheader") == "", 300)
    output = centre.login.sh(f"cat ~researcher/*{job}.out")
    assert "JobState=COMPLETED" in centre.login.sh(f"scontrol show job {job}"), output
    assert [pattern for pattern in patterns if not re.search(pattern, output, re.DOTALL)] == [], output


@both_kinds
def test_plain_commands_and_the_interpreter_for_an_ide(node, module):
    write(node, "where.py", WHERE)
    script = f"python where.py; python3 where.py; pip --version; {TORCHRUN} where.py 2>/dev/null; isympy --help >/dev/null"
    assert [PREFIXES[module] in line for line in use(node, script, module).splitlines()] == [True] * 4
    interpreter = use(node, "command -v python", module).strip()
    assert node.sh(f"cd; env -i HOME=$HOME {interpreter} where.py", "researcher").startswith(PREFIXES[module])


@both_kinds
def test_the_systems_programs_and_tools_stay_the_systems(node, module):
    hidden = 'for name in $(ls "$PYTORCH_HUB/releases/$PYTORCH_RELEASE/bin"); do PATH=/usr/bin:/usr/sbin command -v $name || :; done'
    assert use(node, hidden, module) == "/usr/bin/python3\n"
    node.write("/usr/local/bin/site-quota", "#!/usr/bin/env python3\nimport sys; print(sys.executable)", "755")
    write(node, "mine.py", f"#!/usr/bin/env python3\n{WHERE}")
    tool, mine = use(node, "site-quota; chmod +x mine.py; ./mine.py", module).split()
    assert (tool, mine.startswith(PREFIXES[module])) == ("/usr/bin/python3", True)


@both_kinds
def test_variables_and_the_folders_that_they_name_arrive(node, module):
    write(node, "/archive/lib/helper.py", "NAME = 'helper'")
    code = "import os, helper, tempfile; open(os.environ['HF_HOME'] + '/model', 'w'); print(helper.NAME, tempfile.gettempdir())"
    code += "; print(os.environ['WANDB_NOTES'], os.environ['USER'])"
    variables = "USER=researcher PYTHONPATH=/archive/lib HF_HOME=/scratch/hf TMPDIR=/scratch/tmp WANDB_NOTES='$(id), \"b\"'"
    script = f"mkdir /scratch/hf /scratch/tmp; {variables} python -c {shlex.quote(code)}; ls /scratch/hf"
    assert use(node, script, module) == 'helper /scratch/tmp\n$(id), "b" researcher\nmodel\n'


def test_a_sif_sees_the_hosts_folders_and_those_of_b(node):
    use(node, "mkdir /scratch/run; echo near >/scratch/data.txt; echo far >/archive/far.txt")
    read = "python -c 'print(open(\"../data.txt\").read().strip())'"
    assert use(node, f'cd /scratch/run; {read}; python "$PYTORCH_HUB/jobs/train_example.py" --steps 1 | grep -o saved') == "near\nsaved\n"
    inside = "cat /archive/far.txt /in/data.txt; touch /archive/new; touch /in/new 2>/dev/null || echo refused"
    assert use(node, f"pytorch-run -B /scratch:/in:ro sh -c '{inside}'; ls /archive") == "far\nnear\nrefused\nfar.txt\nnew\n"


@both_kinds
def test_an_active_venv_is_used(node, module):
    use(node, "python -m venv --system-site-packages /scratch/v; . /scratch/v/bin/activate; pip install tabulate", module)
    write(node, "both.py", "import tabulate, torch; print(tabulate.__file__, torch.__file__)")
    commands = f"python both.py; pytorch-run python both.py; {TORCHRUN} both.py 2>/dev/null"
    lines = use(node, f". /scratch/v/bin/activate; {commands}; tabulate --help >/dev/null", module).splitlines()
    assert [bool(re.match(rf"/scratch/v/\S+ {PREFIXES[module]}", line)) for line in lines] == [True] * 3
    other = CONDA if module == SIF else SIF
    assert use(node, f". /scratch/v/bin/activate; {commands}", other).splitlines() == lines
    named = use(node, f". /scratch/v/bin/activate; pytorch-run --use {other} python -c '{WHERE}'", other)
    assert "the venv /scratch/v is not used, since it was made with the Python in" in named


def test_a_sif_of_the_users_own_runs_with_the_sites_flags(node):
    script = (
        f"cp {HUB}/images/*.sif /scratch/mine.sif; cd /scratch; pytorch-run --use mine.sif sh -c 'echo $PYTORCH_RELEASE; ls /archive -d'"
    )
    assert use(node, script).split() == ["/scratch/mine.sif", "/archive"]


@both_kinds
def test_a_projects_packages_come_go_and_are_rebuilt_from_their_lock(node, module):
    write(node, "/scratch/mine/pyproject.toml", PROJECT)
    write(node, "/scratch/mine/src/mine.py", "def main(): print('first')")
    use(node, "pip install --user tabulate==0.9.0; cd /scratch/mine; pytorch-run --install -e .", module)
    edit = "sed -i s/first/second/ /scratch/mine/src/mine.py"
    assert use(node, f"{edit}; python -c 'import mine; mine.main()'; pytorch-run mine; mine", module) == "second\n" * 3

    lock = use(node, "pip freeze --local | tee lock.txt", module)
    assert [line for line in lock.splitlines() if not line.startswith("#")] == ["-e /scratch/mine", "tabulate==0.9.0"]
    assert (
        use(
            node,
            "pip uninstall -qy tabulate; pytorch-run --uninstall -q mine; pip freeze --local; ls .local/share/torchyard/commands",
            module,
        )
        == ""
    )
    refused = as_researcher(node, f"module load {module}; pip uninstall -y torch")
    assert (refused.rc, "torch came with the image" in refused.text) == (1, True)
    assert use(node, "export PYTORCH_RUN_PACKAGES=/archive/later; pip install -r lock.txt >/dev/null; pip freeze --local", module) == lock


@both_kinds
def test_a_jupyter_client_runs_a_cell_in_the_kernel(node, module):
    write(node, "client.py", CLIENT)
    use(node, "pip install ipykernel; python -m ipykernel install --user --name ours", module)
    spec = json.loads(node.sh("cat ~researcher/.local/share/jupyter/kernels/ours/kernel.json"))
    assert spec["argv"][0] == use(node, "command -v python", module).strip()
    # As a JupyterHub would: with the host's Python, and no module. And then from inside.
    use(node, "pip install --target /archive/hub jupyter_client", module)
    on_host = node.sh("cd; PYTHONPATH=/archive/hub /usr/bin/python3 client.py ours", "researcher")
    for output in (on_host, use(node, "python client.py ours", module)):
        assert re.search(rf"^{PREFIXES[module]}\S+ 42.0$", output, re.MULTILINE), output


def submit(centre, arguments):
    return use(centre.login, f"sbatch --parsable --output=job.out --open-mode=append {arguments}").strip()


def wait_for_output(centre, words, times=1):
    """Return the job's output once it has these words so many times."""
    path = centre.folder / "home/job.out"
    try:
        daemon.wait_for(repr(words), lambda: path.exists() and path.read_text().count(words) >= times, 300)
    finally:
        print(path.read_text() if path.exists() else "The job has no output.")
    return path.read_text()


def test_lightning_in_a_sif_saves_on_usr1_is_requeued_and_resumes(centre):
    write(centre.login, "lit.py", LIGHTNING)
    use(centre.login, "pip install lightning")
    job = submit(centre, "--requeue --wrap 'srun python lit.py'")
    wait_for_output(centre, "training")
    use(centre.login, f"scancel --signal=USR1 {job}")
    starts = re.findall(r"from step (\d+) in /opt/conda/", wait_for_output(centre, "finished"))
    assert "Restarts=1" in centre.login.sh(f"scontrol show job {job}")
    assert (len(starts), int(starts[0]), int(starts[1]) > 5) == (2, 0, True)


@pytest.mark.parametrize(("start", "flag"), [("srun", ""), ("exec", "--batch")])
def test_a_signal_arrives_once_and_the_image_stays_readable(centre, start, flag):
    write(centre.login, "listen.py", LISTENER)
    job = submit(centre, f"--wrap '{start} python listen.py'")
    wait_for_output(centre, "listening")
    for name, number in (("USR1", 10), ("TERM", 15), ("USR2", 12)):  # A second copy of one would come before the next.
        use(centre.login, f"scancel {flag} --signal={name} {job}")
        wait_for_output(centre, f"got {number}")
    use(centre.login, "touch finish")
    assert re.findall(r"got (\d+)", wait_for_output(centre, "computed 3.0")) == ["10", "15", "12"]


@pytest.mark.parametrize(("script", "flag"), [("train.slurm", "--batch"), ("multinode.slurm", "")])
def test_the_job_scripts_save_when_they_are_warned_and_when_they_are_cancelled(centre, script, flag):
    job = submit(centre, f"{HUB}/jobs/{script} --steps 99999999 --save-every 99999999")
    wait_for_output(centre, "starting", 2 if script == "multinode.slurm" else 1)
    use(centre.login, f"scancel {flag} --signal=USR1 {job}")
    wait_for_output(centre, "saved on signal 10")
    use(centre.login, f"scancel {job}")
    steps = re.findall(r"step (\d+): loss \S+ saved on signal", wait_for_output(centre, "saved on signal 15"))
    assert int(steps[-1]) > int(steps[0])
