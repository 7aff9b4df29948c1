"""The plays of docs/own-plays.md as they are written, the modules one by one, tags and Mitogen, all on real nodes."""

import json
import re
from pathlib import Path

import ansible_mitogen
import pytest
from lab import cluster, guides, images, machines
from lab.site import KEEPER, LOGIN, active, executions, file_in_image, image_names

SITE_IMAGE = "registry.example.org/team/torch:2"


def upstreams():
    return [{"host": "docker.io", "address": cluster.UPSTREAM, "ca_cert": (machines.credentials() / "trust/ca.crt").read_text()}]


@pytest.mark.parametrize("layer", ["modules", "step roles"])
def test_the_manuals_play_mirrors_pulls_and_probes(site, layer):
    site.nodes = site.others["compute"] = site.nodes[:2]
    site.variables["site_upstreams"] = upstreams()
    digest = cluster.publish_tiny("library/alpine:3", files={"layer": layer})[images.ARCH]
    for node in site.nodes:
        node.sh(f"nerdctl tag {KEEPER} {SITE_IMAGE}")
    (site.folder / "own.yml").write_text(guides.page("docs/own-plays.md").example("yaml", f"Pull and test with {layer}"))

    run = site.play("own.yml")
    assert len(re.findall(r"\"pass: \[\{'float32': [\d.]+\}\]\"", run.output)) == 2
    repositories = json.loads(site.head.sh(f"curl -sk -u {LOGIN} https://127.0.0.1:5001/v2/_catalog?n=1000"))["repositories"]
    assert {"docker.io/library/alpine", "docker.io/pytorch/pytorch"} <= set(repositories)
    for node in site.nodes:
        assert image_names(node) == {SITE_IMAGE, f"{site.head.address}:5001/docker.io/library/alpine@{digest}"}
        assert node.run("test -e /usr/local/bin/pytorch-run").rc == 1
    assert not site.lock.parent.exists()


MODULES = """
- hosts: head
  gather_facts: false
  tasks:
    - {torchyard.cluster.registry: null, register: served}
    - {torchyard.cluster.image_info: {name: "lab/verbs:1", upstreams: "{{ sources }}"}, register: described}
    - {torchyard.cluster.image_mirror: {images: ["lab/verbs:1"], upstreams: "{{ sources }}"}, register: mirrored}
    - ansible.builtin.assert: {that: "described.platforms[platform].digest == mirrored.digests['lab/verbs:1'][platform] == digest"}
- hosts: node1
  gather_facts: false
  tasks:
    - torchyard.cluster.image_pull:
        name: lab/verbs:1
        digest: "{{ hostvars.head.mirrored.digests['lab/verbs:1'] }}"
        registry: "{{ hostvars.head.served.registry }}"
      register: pulled
    - torchyard.cluster.image_activate: {name: "{{ pulled.reference }}"}
      when: not (ansible_check_mode and pulled.pulled)
    - {torchyard.cluster.node_info: null, register: info}
    - {torchyard.cluster.image_verify: {name: "lab/absent:1"}, register: absent, ignore_errors: true}
    - ansible.builtin.assert:
        that: [info.deployments.active.image.digest == digest, absent is failed, absent.problem.code == 'image_not_found']
      when: not ansible_check_mode
"""


def test_the_modules_are_honest_about_changes(site):
    site.nodes = [node := site.nodes[0]]
    site.play("local_repo", pytorch_mirror_vendors=["cpu"])  # so that the head has its registry and skopeo
    digest = cluster.publish_tiny("lab/verbs:1", files={"folder": str(site.folder), "machine": site.head.container.id})[images.ARCH]
    site.variables.update(sources=upstreams(), digest=digest, platform=f"linux/{images.ARCH}")
    (site.folder / "modules.yml").write_text(MODULES)

    checked = site.play("modules.yml", "--check", "--diff")
    assert (checked.changed, image_names(node)) == (2, set())
    assert re.search(rf"^\+.*lab/verbs@{digest}", checked.output, re.MULTILINE)
    assert [site.play("modules.yml").changed for _run in range(2)] == [3, 0]
    assert (active(node), "docker.io/lab/verbs:1" in image_names(node)) == (digest, True)


def test_skipping_activation_stages_and_tests_an_image_and_leaves_users_on_the_old_one(site):
    site.nodes = [node := site.nodes[0]]
    site.variables["pytorch_images"] = {"cpu": "lab/staged:1"}
    old = cluster.publish_torch("lab/staged:1", {"version": "1"})[images.ARCH]
    site.play(pytorch_verify_level="none")
    new = cluster.publish_torch("lab/staged:1", {"version": "2"})[images.ARCH]

    run = site.play("pytorch", "--skip-tags=pytorch_activate", pytorch_update=True)
    entry = run.nodes["node1"]
    assert (entry["status"], entry["image"]["digest"], entry["active_digest"]) == ("pass", new, old)
    assert f"staged; users keep lab/staged:1 {old[7:19]}" in run.text
    assert node.sh("cd; pytorch-run cat /version 2>/dev/null") == file_in_image(node, "lab/staged:1", "/version") == "1"

    site.upstream.container.stop()
    assert f"switched from lab/staged:1 {old[7:19]}" in site.play(pytorch_verify_level="none").text
    assert active(node) == new


def test_the_main_job_runs_under_mitogen(site):
    site.nodes = site.nodes[:2]
    plugins = Path(ansible_mitogen.__file__).parent / "plugins/strategy"
    site.env.update(ANSIBLE_STRATEGY="mitogen_linear", ANSIBLE_STRATEGY_PLUGINS=str(plugins))
    site.env["ANSIBLE_HOST_KEY_CHECKING"] = "false"  # Mitogen does not take this from the inventory's ssh arguments.
    run = site.play("pytorch", "-vvv")
    assert run.statuses == {"node1": "pass", "node2": "pass"}
    assert [executions(run.output, node) for node in site.nodes] == [0, 0]  # Ansible's own ssh carried nothing.
