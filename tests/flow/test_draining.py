"""Which nodes a run drains and resumes. Slurm itself is in tests/cluster/journeys/test_a_sick_node.py."""

from flow.harness import V1, Site

OURS = "torchyard: wrong_result; until these pass: smoke"


def reasons(site):
    return [site.machine(host).slurm_reason for host in ("n1", "n2", "n3")]


def test_a_run_drains_at_most_its_share_and_resumes_what_is_well(deployed):
    for host in ("n1", "n2"):
        deployed.change(host, broken_in=[V1])
    deployed.change("n3", slurm_reason="new fans")
    run = deployed.run("verify", succeeds=False, pytorch_drain=True)
    assert (reasons(deployed), run.codes("n2")) == ([OURS, None, "new fans"], ["drain_limited", "wrong_result"])
    assert (run.report["nodes"]["n1"]["drain_reason"], f"Drained in Slurm ({OURS}): n1" in run.output) == (OURS, True)

    deployed.change("n1", broken_in=[], busy=True)  # Untested is not well.
    deployed.run("verify", "--limit=n1", succeeds=False, pytorch_drain=True)
    assert reasons(deployed)[0] == OURS
    deployed.change("n1", busy=False)
    run = deployed.run("verify", succeeds=False, pytorch_drain=True)
    assert (reasons(deployed), "Resumed in Slurm: n1" in run.output) == ([None, OURS, "new fans"], True)


def test_without_the_settings_nothing_drains_and_with_them_the_node_keeps_them(deployed):
    deployed.change("n1", broken_in=[V1])
    assert (deployed.run("verify", succeeds=False).hosts("_act"), reasons(deployed)) == (["n1"], [None] * 3)
    deployed.change("n1", broken_in=[])
    deployed.change("n2", engine_stopped=True)
    run = deployed.run("pytorch", succeeds=False, pytorch_drain=True, pytorch_metrics_dir="/metrics")
    assert (run.hosts("_act"), reasons(deployed)) == (["n1", "n2", "n3"], [None] * 3)
    assert deployed.machine("n1").membership["settings"] == {"drain": True, "metrics_dir": "/metrics"}


def test_a_first_image_that_fails_everywhere_drains_nobody(tmp_path):
    site = Site(tmp_path, n1="cpu", n2="cpu", n3="cpu")
    for host in ("n1", "n2", "n3"):
        site.change(host, broken_in=[V1])
    assert site.run("pytorch", succeeds=False, pytorch_drain=True).codes("n1") == ["wrong_result"]
    assert reasons(site) == [None] * 3
