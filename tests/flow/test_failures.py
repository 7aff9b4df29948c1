"""A failed step prints as failed, stops only what depends on it, and reaches the report."""

import pytest

from flow.harness import CPU_IMAGE, GPU_IMAGE, REGISTRY_HOST, V1, Site

# Host -> its fault, the code in its report, and the text that its step prints.
FAULTS = {
    "stopped": ({"engine_stopped": True}, "engine_stopped", "containerd does not answer"),
    "full": ({"fails": {"image_pull": ["disk_full", "No space left"]}}, "disk_full", "No space left"),
    "wrong": ({"broken_in": [V1]}, "wrong_result", "the product is wrong"),
    "taken": ({"fails": {"image_activate": ["bad_file", "Somebody's file"]}}, "bad_file", "Somebody's file"),
}


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """A site and its first run, in which all nodes but the last fail, each in its own way."""
    site = Site(tmp_path_factory.mktemp("troubled"), **dict.fromkeys(("down", *FAULTS, "lost", "typo", "good"), "cpu"))
    site.change("down", unreachable=True)
    site.change("lost", lost_at="image_verify")
    site.host_vars["typo"] = {"pytorch_shm_size": "plenty"}
    for host, (fault, _code, _text) in FAULTS.items():
        site.change(host, **fault)
    return site, site.run("pytorch", succeeds=False, by_ansible=True)


def test_the_good_node_deploys_and_the_others_are_listed(troubled):
    site, run = troubled
    assert site.running() == {"good": V1}
    failed = dict.fromkeys((*FAULTS, "typo"), "fail")
    assert run.statuses == {"down": "unreachable", "lost": "unreachable", **failed, "good": "pass"}
    assert set((site.folder / "pytorch-report/failed-hosts.txt").read_text().split()) == {"down", "lost", *failed}
    assert {host for host in run.statuses if run.recap(host)["failed"]} == {"down", "lost", *failed}


@pytest.mark.parametrize("host", FAULTS)
def test_an_error_is_printed_at_its_step_and_once_in_the_table(troubled, host):
    _site, run = troubled
    _fault, code, text = FAULTS[host]
    assert run.codes(host) == [code]
    assert run.printed_failure(host, text)
    _step, report = (output for _name, output in run.tasks if text in output)
    assert "\nNODE  " in report
    assert report.count(text) == 1


def test_the_table_is_the_last_thing_before_the_recap(troubled):
    _site, run = troubled
    before_recap = run.output.partition("\nPLAY RECAP")[0]
    after_table = before_recap.rpartition("report.html")[2]
    assert "\nNODE  " in before_recap
    assert [line for line in after_table.splitlines() if line.strip() and not line.startswith("ok: ")] == []


def test_a_node_takes_no_step_after_the_one_that_failed(troubled):
    _site, run = troubled
    last_steps = {
        host: [module for module in run.modules(host) if module != "_act"][-1] for host in ("down", "stopped", "full", "wrong", "lost")
    }
    assert last_steps == {
        "down": "node_info",
        "stopped": "node_info",
        "full": "image_pull",
        "wrong": "image_verify",
        "lost": "image_verify",
    }


def test_a_bad_setting_on_one_node_is_named_and_that_node_is_left_alone(troubled):
    _site, run = troubled
    assert run.codes("typo") == ["bad_setting"]
    assert "pytorch_shm_size" in run.report["nodes"]["typo"]["problems"][0]["message"]
    assert set(run.modules("typo")) <= {"node_info"}


@pytest.mark.parametrize("ansible", ["usual", "oldest", "newest"])
def test_hosts_whose_tasks_ansible_cannot_start_fail_alone_and_are_reported(tmp_path, ansible):
    broken = {"plugin": {"ansible_connection": "pigeon"}, "become": {"ansible_become": True, "ansible_become_method": "pigeon"}}
    site = Site(tmp_path, **dict.fromkeys(("good", *broken), "cpu"))
    site.host_vars, site.ansible = broken, ansible
    run = site.run("pytorch", succeeds=False, by_ansible=True)
    assert (run.statuses, site.running()) == ({"good": "pass", **dict.fromkeys(broken, "fail")}, {"good": V1})
    assert all("pigeon" in run.report["nodes"][host]["problems"][0]["message"] for host in broken)
    assert [host for host in run.statuses if run.recap(host)["failed"]] == list(broken)


def test_a_bad_setting_for_all_reaches_the_report(site):
    run = site.run("pytorch", succeeds=False, pytorch_registry={"adress": "harbor.test"})
    assert [run.codes(host) for host in run.statuses] == [["bad_setting"]] * 3
    assert {each.module for each in run.executions} <= {"node_info"}


@pytest.mark.parametrize("module", ["registry", "image_mirror"])
def test_nodes_that_hold_their_image_sit_out_a_failure_on_the_registry_host(deployed, module):
    deployed.change("n3", images={}, tags={})
    deployed.change(REGISTRY_HOST, fails={module: ["registry_failed", "Out of order"]})
    run = deployed.run("pytorch", succeeds=False, by_ansible=True)
    assert run.printed_failure("n1", "Out of order")
    assert run.statuses == {"n1": "pass", "n2": "pass", "n3": "fail"}
    assert run.codes("n3") == ["registry_failed"]
    assert not run.calls("image_pull")


def test_an_unreachable_registry_host_is_not_taken_for_an_unreachable_node(site):
    site.change(REGISTRY_HOST, unreachable=True)
    run = site.run("pytorch", succeeds=False)
    assert set(run.statuses.values()) == {"fail"}
    assert all(REGISTRY_HOST in node["problems"][0]["message"] for node in run.report["nodes"].values())
    assert not site.pinned()


def test_an_image_that_does_not_exist_stops_only_its_nodes(tmp_path):
    site = Site(tmp_path, gpu="nvidia", cpu="cpu")
    with site.world() as cluster:
        del cluster.upstream[GPU_IMAGE]
    run = site.run("pytorch", pytorch_fail_on_error=False)
    assert run.statuses == {"gpu": "fail", "cpu": "pass"}
    assert run.codes("gpu") == ["image_not_found"]
    assert site.pinned() == {CPU_IMAGE: V1}


def test_without_the_lock_file_nothing_is_resolved_in_silence(deployed):
    (deployed.state_dir / "lock.json").unlink()
    deployed.publish(CPU_IMAGE, 2)
    run = deployed.run("pytorch", succeeds=False)
    assert run.codes("n1") == ["lock_missing"]
    assert not run.calls("image_pull")


def test_a_port_that_is_taken_stops_the_first_run_before_any_change_and_a_later_one_is_not_asked(site):
    site.change(REGISTRY_HOST, fails={"_registry_ports": ["registry_failed", "Port 5001 is taken"]})
    run = site.run("pytorch", succeeds=False)
    assert "Port 5001 is taken" in run.text
    assert ({each.module for each in run.executions}, site.lock_file.exists()) == ({"node_info", "_registry_ports"}, False)
    site.change(REGISTRY_HOST, fails={})
    site.run("pytorch")
    assert not site.run("pytorch").calls("_registry_ports")
