"""The collection as users get it: from a tarball, from git, and as a bare clone."""

import json
import os
import sys

import pytest
from lab import cluster, guides, machines, tools
from lab.cache import sh
from lab.packaging import build_tarball, commit_copy
from lab.site import keep_torch

PLAY = """
- hosts: kube_node
  serial: 1
  tasks:
    - ansible.builtin.include_role: {name: torchyard.cluster.pytorch}
    - ansible.builtin.debug: {msg: "{{ inventory_hostname }} is {{ pytorch_result.status }}"}
"""


@pytest.mark.parametrize("source", ["tarball", "git"])
def test_installed_with_ansible_galaxy(site, source, tmp_path_factory):
    scratch = tmp_path_factory.mktemp(source)
    site.env = {"ANSIBLE_COLLECTIONS_PATH": str(scratch / "installed")}  # and none of our ansible.cfg
    what = build_tarball(scratch) if source == "tarball" else f"git+file://{commit_copy(scratch / 'repository')}"
    sh("ansible-galaxy", "collection", "install", what, cwd=scratch, env={**os.environ, **site.env})
    assert not (scratch / "installed/ansible_collections/torchyard/cluster/collections").exists()
    site.nodes = site.nodes[:2]
    site.ansible = (tools.oldest_ansible() if source == "git" else tools.newest_ansible()) / "bin/ansible-playbook"
    run = site.play("torchyard.cluster.pytorch")
    assert (run.statuses, "DEPRECATION" in run.output) == ({"node1": "pass", "node2": "pass"}, False)

    (site.folder / "own.yml").write_text(PLAY)
    run = site.play("own.yml")
    assert (run.statuses, run.changed) == ({"node1": "pass", "node2": "pass"}, 0)
    assert "node2 is pass" in run.output


def test_the_shipped_inventory_needs_no_settings(site, tmp_path):
    alone = site.boot("alone", shares=[tools.oldest_ansible(), machines.credentials() / "trust"])
    keep_torch([alone])
    alone.copy_in(commit_copy(tmp_path / "repository"), "/srv/repository")
    alone.sh(f"cp {machines.credentials()}/trust/ca.crt /usr/local/share/ca-certificates/ && update-ca-certificates")
    alone.sh("chown -R deploy /srv/repository")
    # The node shares its cores with other tests, and a finding that it has slowed down would be a change.
    in_the_lab = json.dumps({"pytorch_upstreams": {"docker.io": {"address": cluster.UPSTREAM}}, "pytorch_slow_history_shortfall": 1})
    command = f"LC_ALL=C.UTF-8 {tools.oldest_ansible()}/bin/ansible-playbook pytorch.yml -i inventory -e '{in_the_lab}'"
    print(alone.sh(f"cd && git clone -q /srv/repository clone && cd clone && {command}", user="deploy"))
    assert json.loads(alone.sh("cat ~deploy/clone/pytorch-report/report.json"))["nodes"]["localhost"]["status"] == "pass"
    assert alone.sh("find ~deploy/clone ! -user deploy") == ""
    assert " changed=0 " in alone.sh(f"cd ~/clone && {command}", user="deploy")


def test_the_molecule_scenario_for_users_passes_in_their_own_project(site, tmp_path):
    runner = site.boot("runner", engine="docker", shares=[sys.prefix, machines.credentials() / "trust"])
    runner.copy_in(build_tarball(tmp_path), "/srv/collection.tar.gz")
    runner.sh(f"cp {machines.credentials()}/trust/ca.crt /usr/local/share/ca-certificates/ && update-ca-certificates")
    with guides.following("docs/own-plays.md") as page:
        read, (*copy, test) = page.command("ansible-doc"), page.block("molecule test")
    steps = f"""
        export PATH={sys.prefix}/bin:$PATH LC_ALL=C.UTF-8; cd; ansible-galaxy collection install /srv/collection.tar.gz
        {read} | grep OPTIONS
        mkdir project; cd project; {"; ".join(copy)}
        echo '    pytorch_upstreams: {{docker.io: {{address: "{cluster.UPSTREAM}"}}}}' >>molecule/pytorch/inventory.yml
        {test}
    """
    print(runner.sh(steps, user="deploy"))
    assert json.loads(runner.sh("cat ~deploy/project/pytorch-report/report.json"))["nodes"]["localhost"]["status"] == "pass"
    assert runner.sh("docker images --quiet") == ""
