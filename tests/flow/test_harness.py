"""The harness's own guards, on which the other tests rely."""

import pytest

from flow.harness import CPU_IMAGE, play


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
    quick, usual = deployed.run("pytorch", pytorch_update=True), first_upgrade.run
    assert [name for name, _printed in quick.tasks] == [name for name, _printed in usual.tasks]
    assert (quick.rows, deployed.running()) == (usual.rows, first_upgrade.site.running())
    for host in deployed.groups["pytorch_nodes"]:
        assert (quick.modules(host), quick.recap(host)) == (usual.modules(host), usual.recap(host))
