"""From a fresh clone to an uninstall, with the commands and the inventory of the guide. The lab adds addresses, a key and its upstream."""

import json
import re
import shutil

import pytest
import yaml
from lab import cluster, controller_wheels, guides, images
from lab.admin import Admin
from lab.site import SNAPSHOT, blob_requests, can_pull, each, image_names, keep_torch

NAME = "lab/life:1"
SYSTEM_FILES = SNAPSHOT.replace("/var/lib /opt", "")


@pytest.fixture
def admin(empty_site, tmp_path_factory):
    """Has no Ansible yet. Torchyard has never deployed to the head or to the two nodes."""
    site, engines = empty_site, {"life-head": None, "life1": "nerdctl", "life2": "nerdctl"}
    site.head, *site.nodes = each(lambda name: site.boot(name, engine=engines[name]), engines)
    keep_torch(site.nodes)  # Molecule's scenario has the nodes that must download it.
    admin = Admin(site, tmp_path_factory.mktemp("admin"))
    admin.has_own_inventory, site.lock = True, site.inventory / ".torchyard/lock.json"
    admin.env.update(PATH="/usr/bin:/bin", PIP_NO_INDEX="1", PIP_FIND_LINKS=str(controller_wheels.ansible_core()))
    return admin


def write_inventory(site, hosts):
    (site.inventory / "group_vars").mkdir(parents=True)
    (site.inventory / "hosts").write_text(hosts.replace("node3\n", "").replace("ansible_user=admin", "ansible_user=deploy"))
    machines = dict(zip(("head", "node1", "node2"), (site.head, *site.nodes)))
    addresses = {name: {"ansible_host": machine.address} for name, machine in machines.items()}
    (site.inventory / "lab.yml").write_text(yaml.safe_dump({"all": {"hosts": addresses, "vars": cluster.lab_variables()}}))


def put_settings(site, **settings):
    (site.inventory / "group_vars/all.yml").write_text(yaml.safe_dump(settings))


def publish(version):
    return cluster.publish_torch(NAME, {"version": version})[images.ARCH]


def running(site):
    """What a user's command finds on each node."""
    return [node.sh("cd; sudo pytorch-run cat /version 2>/dev/null", user="deploy") for node in site.nodes]


def first_run(admin, page):
    site = admin.site
    admin.env["PATH"] = admin.run("\n".join([*page.block("python3 -m venv"), "echo $PATH"])).output.splitlines()[-1]
    write_inventory(site, page.example("ini", "[pytorch_nodes]"))
    survey, check, deploy = page.block("cluster.survey")
    before = [machine.sh(SYSTEM_FILES) for machine in (site.head, *site.nodes)]
    assert len(re.findall(r"^node\d .* CPU .* nerdctl 2\.0\.3 .* ready$", admin.run(survey).output, re.MULTILINE)) == 2
    assert "Check mode: nothing was changed" in admin.run(check).text
    assert [machine.sh(SYSTEM_FILES) for machine in (site.head, *site.nodes)] == before

    run = admin.run(deploy)
    assert (run.statuses, "2 pass. Report: " in run.text) == ({"node1": "pass", "node2": "pass"}, True)
    assert page.example("text", "VERDICT").partition("\n")[0] in run.output.splitlines()
    assert admin.run(guides.page("docs/verifying.md").command(ending="cluster.verify -i inventory")).statuses == run.statuses


def choose_an_image(admin, page):
    """Returns its digest."""
    digest = publish("1")
    put_settings(admin.site, pytorch_images={"cpu": NAME}, pytorch_verify_level="none")
    check, deploy = page.block("--check")
    assert digest in admin.run(check).text
    admin.run(deploy)
    assert running(admin.site) == ["1", "1"]
    return digest


def upgrade_and_roll_back(admin, page, old):
    """Returns the digest that was given up."""
    site, new = admin.site, publish("2")
    preview, update = page.block("--check --diff")
    put_settings(site, pytorch_images={"cpu": NAME})
    assert re.search(f"-.*{old}\n\\+.*{new}", admin.run(preview).output)
    assert admin.run(update).statuses == {"node1": "pass", "node2": "pass"}
    assert running(site) == ["2", "2"]

    put_settings(site, pytorch_images={"cpu": NAME}, pytorch_verify_level="none")
    one_node, forward = page.block("--limit node2")
    assert (admin.run(one_node).codes("node2"), running(site)) == (["node_held"], ["2", "1"])
    admin.run(forward)
    admin.run(page.command(ending="cluster.rollback -i inventory --check"))
    assert running(site) == ["2", "2"]
    admin.run(page.command(ending="cluster.rollback -i inventory"))
    assert (running(site), site.pins()[f"docker.io/{NAME}"]["digest"]) == (["1", "1"], old)
    return new


def prune(admin, page, current, given_up):
    site = admin.site

    def holders(digest):
        """The registry and each node."""
        return [can_pull(site.head, f"docker.io/lab/life@{digest}"), *(digest in "".join(image_names(node)) for node in site.nodes)]

    assert holders(given_up) == [True] * 3
    admin.run(page.command("cluster.prune"))
    assert (holders(given_up), holders(current), running(site)) == ([False] * 3, [True] * 3, ["1", "1"])


def adopt(admin, page):
    site, deploy = admin.site, guides.page("docs/first-run.md").command(ending="cluster.pytorch -i inventory")
    locked, traffic = json.loads(site.lock.read_text()), blob_requests(site.head)
    shutil.rmtree(site.lock.parent)
    site.upstream.container.stop()
    refused = admin.run(deploy, fails=True)
    assert (refused.codes("node1"), "adopt.yml" in refused.text) == (["lock_missing"], True)
    admin.run(page.command("cluster.adopt"))
    assert (json.loads(site.lock.read_text()), blob_requests(site.head), running(site)) == (locked, traffic, ["1", "1"])
    assert admin.run(deploy).changed == 0


def test_deploy_verify_update_roll_back_prune_adopt_and_uninstall(admin):
    site = admin.site
    pristine = [node.sh(SYSTEM_FILES) for node in site.nodes]
    with guides.following("docs/first-run.md") as page:
        first_run(admin, page)
    digest = choose_an_image(admin, guides.page("docs/deploying.md"))

    with guides.following("docs/upgrading.md") as page:
        given_up = upgrade_and_roll_back(admin, page, digest)
        prune(admin, page, digest, given_up)
        adopt(admin, page)
        admin.run(page.command("cluster.uninstall"))
    assert ([image_names(node) for node in site.nodes], [node.sh(SYSTEM_FILES) for node in site.nodes]) == ([set(), set()], pristine)
    assert site.head.sh("find /var/lib /etc -path '*/torchyard/*'; ss -ltnH sport = :5001") == ""
