"""The commands of the README and the guides, read from those pages and run as written. The lab only supplies the inventory."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest
import yaml
from lab import cluster, guides, hpc, images, repositories
from lab.hpc import HUB, use
from lab.packaging import commit_copy
from lab.site import active, image_names

pytestmark = pytest.mark.slow
ON_A_TERMINAL = "/usr/bin/python3 -c 'import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) != 0)' bash -c"


class Admin:
    """Has installed the collection as the README says, and works in the site's folder."""

    def __init__(self, site, scratch):
        self.site, self.clone = site, commit_copy(scratch / "clone")
        # For the export, which names no inventory and must still stay in the lab.
        (scratch / "lab.yml").write_text(yaml.safe_dump({"all": {"vars": {"pytorch_upstreams": cluster.upstreams()}}}))
        self.env = {**os.environ, "HOME": str(scratch), "ANSIBLE_INVENTORY": str(scratch / "lab.yml")}
        install = guides.page("README.md").command("collection install git+file:///path/to/clone")
        self.run(install.replace("/path/to/clone", str(self.clone)))

    def run(self, command, fails=False, folder=None):
        self.site.write_inventory()
        argv = ["/bin/bash", "-e", "-o", "pipefail", "-c", command]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(argv, cwd=folder or self.site.folder, env=self.env, timeout=900, **options)
        print(f"$ {command}\n{done.stdout}")
        assert (done.returncode != 0) == fails, command
        return done.stdout


@pytest.fixture
def admin(site, tmp_path_factory):
    site.nodes = site.nodes[:2]
    return Admin(site, tmp_path_factory.mktemp("admin"))


def test_the_readme_verification_and_the_launcher(site, admin):
    readme, verification = guides.page("README.md"), guides.page("docs/verification.md")
    check = readme.command(ending=" pytorch.yml -i inventory --check")
    deploy = readme.command(ending=" pytorch.yml -i inventory")
    installed = readme.command(ending="torchyard.cluster.pytorch -i inventory")
    on_a_node = readme.block("pytorch-run python train.py") + guides.page("docs/pytorch-run.md").block("EPOCHS=3")
    node = site.nodes[0]
    node.copy_in(repositories.small_wheels(), "/srv/wheels")
    site.variables["pytorch_wheel_dir"] = "/srv/wheels"
    (admin.clone / "inventory/hosts").write_text(site.write_inventory().read_text())
    assert "Check mode: nothing was changed" in admin.run(check, folder=admin.clone)
    assert "2 pass" in admin.run(deploy, folder=admin.clone)
    shutil.copytree(admin.clone / "inventory/.torchyard", site.lock.parent)
    assert "2 pass" in admin.run(installed)

    node.write("/root/guide/train.py", "import os, torch; print('trained', torch.ones(2).sum().item(), os.environ.get('EPOCHS'))")
    output = "".join(node.sh(f"cd /root/guide; timeout -s KILL 120 {command}") for command in on_a_node)
    print(output)
    assert all(words in output for words in ("trained 2.0 None", "trained 2.0 3", "cpu: PASS", "now finds these packages", "--pull=never"))
    node.sh("cd; pytorch-run python -c 'import matplotlib'; rm -r /root/guide /root/.local/share/torchyard /srv/wheels")

    full, failed_only = verification.command("pytorch_verify_network=true"), verification.command("failed-hosts.txt")
    assert "node1, node2: correct sum" in admin.run(full)
    site.nodes[1].sh("systemctl stop containerd")
    admin.run(installed, fails=True)
    site.nodes[1].sh("systemctl start containerd")
    assert re.findall(r"^(node\d) +CPU .* pass$", admin.run(failed_only), re.MULTILINE) == ["node2"]


def test_local_repo_the_air_gap_and_upgrades(site, admin):
    site.head = site.boot("guide-head", engine=None)
    site.variables["pytorch_registry_image"] = "lab/registry:guide"  # A head that has never read its repositories asks for it.
    old = site.use_tiny("lab/guide:1")[images.ARCH]
    air_gap = guides.page("docs/air-gap.md")
    survey, export = air_gap.command("cluster.survey"), air_gap.command("pytorch_bundle_request=")
    bring_in, deploy = air_gap.command("cluster.bundle_import"), air_gap.command(ending="cluster.pytorch -i inventory")
    admin.run(survey)
    shutil.copy(site.report / "request.json", site.folder)
    assert "Check pytorch_registry_image" in admin.run(export, fails=True)
    cluster.publish("lab/registry:guide", [images.base_layer(), images.registry_layer()])
    admin.run(export)
    site.upstream.container.stop()
    admin.run(f"{bring_in}\n{deploy}")
    assert active(site.nodes[0]) == old

    site.reconnect()
    assert admin.run(guides.page("docs/deploying.md").command("cluster.local_repo")).count("@sha256:") == 3

    new = cluster.publish_tiny("lab/guide:1", files={"new": "1"})[images.ARCH]
    upgrades = guides.page("docs/upgrades.md")
    preview = upgrades.command("pytorch_update=true --check --diff")
    upgrade = upgrades.command(ending="-i inventory -e pytorch_update=true")
    rollback = upgrades.command(ending="cluster.rollback -i inventory")
    prune = upgrades.command(ending="cluster.prune -i inventory")
    uninstall = upgrades.command("cluster.uninstall", ending="pytorch_remove_registry_data=true")
    assert re.search(f"-.*{old}\n\\+.*{new}", admin.run(preview))
    for command, digest in ((upgrade, new), (rollback, old), (prune, old)):
        admin.run(command)
        assert [active(node) for node in site.nodes] == [digest] * 2
    admin.run(uninstall)
    assert not image_names(site.nodes[0])


def test_moving_from_omnia(site, admin):
    site.variables["pytorch_verify_level"] = "none"
    digest, folder = cluster.publish_tiny("lab/moving:1")[images.ARCH], site.folder / "omnia/input"
    (folder / "config/ubuntu/22.04").mkdir(parents=True)
    (folder / "software_config.json").write_text('{"cluster_os_type": "ubuntu", "cluster_os_version": "22.04"}')
    image = {"package": "docker.io/lab/moving", "tag": "1", "type": "image"}
    (folder / "config/ubuntu/22.04/pytorch.json").write_text(json.dumps({"pytorch_cpu": {"cluster": [image]}}))
    check = guides.page("docs/omnia.md").command("pytorch_omnia_input=", ending=" --check")
    assert "docker.io/lab/moving:1" in admin.run(check)
    admin.run(check.removesuffix(" --check"))
    assert active(site.nodes[0]) == digest


def test_researchers_and_the_page_that_they_get(centre, tmp_path_factory):
    admin, login, node = Admin(centre, tmp_path_factory.mktemp("admin")), centre.login, centre.nodes[0]
    hpc.start_slurm(login, centre.nodes)
    hpc.start_grid_engine(node)
    cluster.publish_torch("lab/shell:1", images.bash_files())
    centre.variables["pytorch_images"] = {"cpu": "lab/shell:1"}
    centre.variables.update(pytorch_schedulers=["slurm", "gridengine"], pytorch_job={"cpus": 1, "memory": "1G"})
    researchers = guides.page("docs/researchers.md")
    for command in (
        researchers.command(ending="cluster.apptainer -i inventory"),
        researchers.command(ending="cluster.python_env -i inventory"),
        guides.page("docs/verification.md").command("pytorch_verify_through=slurm"),
    ):
        assert "2 pass" in admin.run(command)

    page = guides.Guide(login.sh(f"cat {HUB}/README.md"), "the hub's README.md")
    first_steps = [*page.block("module use"), *page.block("torch.__version__"), page.command("--install line_profiler")]
    assert repositories.TORCH in use(login, "\n".join(first_steps))
    for machine, command in ((login, page.command("srun")), (node, page.command("qrsh"))):
        typed = shlex.quote("module load pytorch; pytorch-run python -c 'print(6 * 7007)'; exit")
        assert "42042" in use(machine, f"(sleep 10; echo {typed}; sleep 10) | timeout 60 {ON_A_TERMINAL} {shlex.quote(command)}")

    # These settings make the commands, as they are written, wait for their job and return its status.
    waiting = "export SBATCH_WAIT=1; echo '-sync y' >.sge_request"
    copy = page.command('cp "$PYTORCH_HUB"/jobs/')
    for machine, script, expected in (
        (login, "check.slurm", "cpu: PASS"),
        (login, "train.slurm", "step 2000: loss"),
        (login, "multinode.slurm", "step 2000: loss"),
        (node, "check.sge", "cpu: PASS"),
        (node, "train.sge", "step 2000: loss"),
    ):
        # In folders of their own, since the examples would take up each other's checkpoint.
        folder = f"jobs/{script}"
        use(machine, f"mkdir -p {folder}; cd {folder}; {copy}; {waiting}; {page.command(ending=script)}", seconds=300)
        use(machine, f"grep -r {shlex.quote(expected)} {folder}")
    assert "cpu: PASS" in use(login, page.command("pytorch-run --check"))
    add_profile = "sed -i 's/^def train/@profile\\n&/' train_example.py"
    assert "Function: train" in use(login, f"{copy}; {add_profile}; {page.command('kernprof')}")
