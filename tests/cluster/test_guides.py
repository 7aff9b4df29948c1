"""The commands of the README and the guides, read from those pages and run as written. The lab only supplies the inventory."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest
import yaml
from lab import cluster, daemon, guides, hpc, images, repositories
from lab.hpc import HUB, use
from lab.packaging import commit_copy
from lab.site import active, image_names

pytestmark = pytest.mark.slow
ON_A_TERMINAL = "python3 -c 'import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) != 0)' bash -c"


class Admin:
    """Has installed the collection as the README says, and works in the site's folder."""

    def __init__(self, site, scratch):
        self.site, self.clone = site, commit_copy(scratch / "clone")
        # For the export, which names no inventory and must still stay in the lab.
        (scratch / "lab.yml").write_text(yaml.safe_dump({"all": {"vars": {"pytorch_upstreams": cluster.upstreams()}}}))
        self.env = {**os.environ, "HOME": str(scratch), "ANSIBLE_INVENTORY": str(scratch / "lab.yml")}
        self.run(guides.page("README.md")[2][0].replace("/path/to/clone", str(self.clone)))

    def run(self, command, fails=False, folder=None):
        self.site.write_inventory()
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["/bin/bash", "-ec", command], cwd=folder or self.site.folder, env=self.env, timeout=900, **options)
        print(f"$ {command}\n{done.stdout}")
        assert (done.returncode != 0) == fails, command
        return done.stdout


@pytest.fixture
def admin(site, tmp_path_factory):
    site.nodes = site.nodes[:2]
    return Admin(site, tmp_path_factory.mktemp("admin"))


def test_the_readme_verification_and_the_launcher(site, admin):
    _make, (check, deploy), (_install, installed), on_a_node = guides.page("README.md")
    node = site.nodes[0]
    node.copy_in(repositories.small_wheels(), "/srv/wheels")
    site.variables["pytorch_wheel_dir"] = "/srv/wheels"
    (admin.clone / "inventory/hosts").write_text(site.write_inventory().read_text())
    assert "Check mode: nothing was changed" in admin.run(check, folder=admin.clone)
    assert "2 pass" in admin.run(deploy, folder=admin.clone)
    shutil.copytree(admin.clone / "inventory/.torchyard", site.lock.parent)
    assert "2 pass" in admin.run(installed)

    node.write("/root/guide/train.py", "import os, torch; print('trained', torch.ones(2).sum().item(), os.environ.get('EPOCHS'))")
    output = "".join(
        node.sh(f"cd /root/guide; timeout -s KILL 120 {command}") for command in on_a_node + guides.commands("docs/pytorch-run.md")
    )
    print(output)
    assert all(words in output for words in ("trained 2.0 None", "trained 2.0 3", "cpu: PASS", "now finds these packages", "--pull=never"))
    node.sh("cd; pytorch-run python -c 'import matplotlib'; rm -r /root/guide /root/.local/share/torchyard /srv/wheels")

    full, failed_only = guides.page("docs/verification.md")[0]
    assert "node1, node2: correct sum" in admin.run(full)
    site.nodes[1].sh("systemctl stop containerd")
    admin.run(installed, fails=True)
    site.nodes[1].sh("systemctl start containerd")
    assert re.findall(r"^(node\d) +CPU .* pass$", admin.run(failed_only), re.MULTILINE) == ["node2"]


def test_local_repo_the_air_gap_and_upgrades(site, admin):
    site.head = site.boot("guide-head", engine=None)
    site.variables["pytorch_registry_image"] = "lab/registry:guide"  # A head that has never read its repositories asks for it.
    old = site.use_tiny("lab/guide:1")[images.ARCH]
    survey, export, bring_in, deploy = guides.commands("docs/air-gap.md")
    admin.run(survey)
    shutil.copy(site.report / "request.json", site.folder)
    assert "Check pytorch_registry_image" in admin.run(export, fails=True)
    cluster.publish("lab/registry:guide", [images.base_layer(), images.registry_layer()])
    admin.run(export)
    site.upstream.container.stop()
    admin.run(f"{bring_in}\n{deploy}")
    assert active(site.nodes[0]) == old

    site.reconnect()
    assert admin.run(guides.commands("docs/deploying.md")[0]).count("@sha256:") == 3

    new = cluster.publish_tiny("lab/guide:1", files={"new": "1"})[images.ARCH]
    preview, upgrade, rollback, prune, uninstall = guides.commands("docs/upgrades.md")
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
    [check] = guides.commands("docs/omnia.md")
    assert "docker.io/lab/moving:1" in admin.run(check)
    admin.run(check.removesuffix(" --check"))
    assert active(site.nodes[0]) == digest


@pytest.fixture
def centre(tmp_path):
    site = hpc.centre(tmp_path)
    yield site
    site.close()


def test_researchers_and_the_page_that_they_get(centre, tmp_path_factory):
    admin, login, node = Admin(centre, tmp_path_factory.mktemp("admin")), centre.login, centre.nodes[0]
    hpc.start_slurm(login, centre.nodes)
    hpc.start_grid_engine(node)
    cluster.publish_torch("lab/shell:1", images.bash_files())
    centre.variables["pytorch_images"] = {"cpu": "lab/shell:1"}
    centre.variables.update(pytorch_schedulers=["slurm", "gridengine"], pytorch_job={"cpus": 1, "memory": "1G"})
    for command in (*guides.page("docs/researchers.md")[0], *guides.page("docs/verification.md")[1]):
        assert "2 pass" in admin.run(command)

    load, run, install, (srun, qrsh), submit, check, profile = guides.blocks(login.sh(f"cat {HUB}/README.md"))
    assert repositories.TORCH in use(login, "\n".join([*load, *run, *install]))
    for machine, command in ((login, srun), (node, qrsh)):
        typed = shlex.quote("module load pytorch; pytorch-run python -c 'print(6 * 7007)'; exit")
        assert "42042" in use(machine, f"(sleep 10; echo {typed}; sleep 10) | timeout 60 {ON_A_TERMINAL} {shlex.quote(command)}")
    for scheduler, machine, count in (("sbatch", login, 3), ("qsub", node, 2)):
        # In folders of their own, since the examples would take up each other's checkpoint.
        jobs = [command for command in submit if command.startswith(scheduler)]
        for number, command in enumerate(jobs):
            use(machine, f"mkdir -p {scheduler}/{number}; cd {scheduler}/{number}; {submit[0]}; {command}")
        ended = f"grep -rlE 'cpu: PASS|step 2000: loss' ~researcher/{scheduler} | wc -l | grep -x {count}"
        daemon.wait_for(f"{scheduler}'s jobs", lambda machine=machine, ended=ended: machine.run(ended).rc == 0, 300)
    assert "cpu: PASS" in use(login, check[0])
    assert "Function: main" in use(login, f"{submit[0]}; sed -i 's/^def main/@profile\\n&/' train_example.py; {profile[0]}")
