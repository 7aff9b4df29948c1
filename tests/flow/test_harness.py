"""The harness's own guards, on which the other tests rely."""

import pytest

from flow.harness import CPU_IMAGE, V1, Site, play


def test_an_argument_that_the_real_module_would_refuse_fails_the_test_even_if_the_play_ignores_it(site):
    task = {"torchyard.cluster.node_info": {"engine": "rkt"}, "ignore_errors": True}
    with pytest.raises(AssertionError, match="refuses its arguments.*rkt"):
        site.run([play("n1", tasks=[task])])


@pytest.mark.parametrize("with_workers", [False, True])
def test_a_connection_cannot_start_a_process(site, with_workers):
    with pytest.raises(AssertionError, match="tried to start"):
        site.run([play("localhost", tasks=[{"ansible.builtin.raw": "true", "ignore_errors": True}])], with_workers=with_workers)


def test_an_upgrade_in_the_fork_server_does_and_prints_what_it_does_with_workers(deployed, first_upgrade):
    deployed.publish(CPU_IMAGE, 2)
    quick, usual = deployed.run("pytorch", by_ansible=True, pytorch_update=True), first_upgrade.run
    assert [name for name, _printed in quick.tasks] == [name for name, _printed in usual.tasks]
    assert (quick.rows, deployed.running()) == (usual.rows, first_upgrade.site.running())
    for host in deployed.groups["pytorch_nodes"]:
        assert (quick.modules(host), quick.recap(host)) == (usual.modules(host), usual.recap(host))


def a_life(site, by_ansible):
    """Yield runs that take every step of the shipped playbooks, but for those of the hub and of bundles."""
    site.add_replicas("r1", "r2")
    site.group_vars["all"] = {"pytorch_metrics_dir": "/metrics", "pytorch_pull_concurrency": 1}
    site.host_vars["n3"] = {"pytorch_drain": True}
    yield site.run("local_repo", by_ansible=by_ansible, pytorch_mirror_vendors=["cpu"], pytorch_images={"cpu": CPU_IMAGE})
    site.change("n2", speed=0.6)
    yield site.run("pytorch", by_ansible=by_ansible, pytorch_verify_network=True)
    site.publish(CPU_IMAGE, 2)
    site.change("n2", speed=1.0)
    yield site.run("pytorch", by_ansible=by_ansible, pytorch_update=True)
    site.change("n1", images={})
    site.change("n3", broken_in=[V1])
    yield site.run("rollback", by_ansible=by_ansible, succeeds=False)
    site.lock_file.unlink()
    for playbook in ("adopt", "survey", "prune", "uninstall"):
        yield site.run(playbook, by_ansible=by_ansible, succeeds=None)


def test_calling_the_steps_does_what_ansible_does(tmp_path):
    quick, usual = (Site(tmp_path / name, n1="cpu", n2="cpu", n3="cpu", n4="cpu") for name in ("quick", "usual"))
    for one, other in zip(a_life(quick, by_ansible=False), a_life(usual, by_ansible=True)):
        assert [name for name, _printed in one.tasks] == [
            name.split(" : ")[-1] for name, _printed in other.tasks if "Validating" not in name
        ]
        assert [(each.host, each.module, each.become) for each in one.executions] == [
            (each.host, each.module, each.become) for each in other.executions
        ]
        assert (one.status, quick.running()) == (other.status, usual.running())
