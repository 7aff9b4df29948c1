"""Reports say what was tested, what was not, and what is to blame."""

import json

from flow.harness import CPU_IMAGE, V1, V2, Site


def report_file(site, name):
    return (site.folder / "pytorch-report" / name).read_text()


def test_a_card_that_leaves_the_bus_is_missed_until_it_is_ignored(tmp_path):
    site = Site(tmp_path, gpu="nvidia")
    site.run("pytorch")
    hardware = site.machine("gpu").hardware
    lost = hardware["accelerator"]["devices"].pop()["pci_address"]
    site.change("gpu", hardware=hardware)
    for playbook in ("pytorch", "verify"):  # The first must not make the loss the new normal.
        problems = site.run(playbook, succeeds=False).report["nodes"]["gpu"]["problems"]
        assert [(each["code"], each["category"], lost in each["message"]) for each in problems] == [("device_missing", "hardware", True)]
    assert site.run("pytorch", pytorch_ignore_devices=[lost]).statuses == {"gpu": "pass"}


def test_two_names_for_one_machine_are_stopped_if_they_disagree(deployed):
    deployed.change("n3", alias_of="n2")
    run = deployed.run("verify")
    assert [run.codes(host) for host in run.statuses] == [[], ["same_machine"], ["same_machine"]]
    deployed.publish("docker.io/site/own:1", 1)
    deployed.host_vars["n3"] = {"pytorch_images": {"cpu": "site/own:1"}}
    run = deployed.run("pytorch", succeeds=False)
    assert (run.statuses, deployed.running()["n2"]) == ({"n1": "pass", "n2": "fail", "n3": "fail"}, V1)


def test_nodes_that_no_run_has_visited_are_in_every_report(site):
    run = site.run("pytorch", "--limit=n2")
    assert run.statuses == {"n1": "untested", "n2": "pass", "n3": "untested"}
    assert (run.codes("n1"), "2 more never visited" in run.text) == (["not_visited"], True)
    assert "Every device computed correctly" not in report_file(site, "report.html")
    assert report_file(site, "junit.xml").count("<skipped") == 2


def test_verify_says_that_it_tested_another_image_than_the_settings_name(deployed):
    run = deployed.run("verify", pytorch_images={"cpu": "site/own:1"})
    assert (run.codes("n1"), "the settings name docker.io/site/own:1" in run.text) == (["drift"], True)


def test_after_a_failed_canary_each_row_has_the_image_that_users_get(deployed):
    deployed.publish(CPU_IMAGE, 2)
    deployed.change("n1", fails={"image_verify": ["torch_broken", "libtorch is missing"]})
    run = deployed.run("pytorch", succeeds=False, pytorch_update=True)
    for host, node in run.report["nodes"].items():
        assert (node["image"]["digest"], node["candidate_image"]["digest"], run.table[host]["DIGEST"]) == (V1, V2, V1[7:19])
        assert [each["category"] for each in node["problems"]] == ["image"]
    assert "ERROR torch_broken (image)" in run.output


def test_a_node_that_does_not_answer_is_given_up(deployed):
    deployed.env["FLOW_MARGIN"] = "3"
    deployed.change("n1", stalls_at="node_info")
    deployed.change("n2", stalls_at="image_verify")
    run = deployed.run("pytorch", succeeds=False, with_workers=True, pytorch_detect_timeout=1, pytorch_verify_timeout=1)
    assert run.statuses == {"n1": "unreachable", "n2": "unreachable", "n3": "pass"}
    assert (run.codes("n1"), run.codes("n2")) == (["no_answer"], ["no_answer"])


def test_a_damaged_history_fails_no_node_and_starts_again(deployed):
    (deployed.state_dir / "nodes/n1.json").write_text("")
    history = deployed.history("n2")
    del history["report"]["image"]
    (deployed.state_dir / "nodes/n2.json").write_text(json.dumps(history))
    run = deployed.run("verify")
    assert (set(run.statuses.values()), [each["code"] for each in run.report["problems"]]) == ({"pass"}, ["state_mended"] * 2)
    assert all(deployed.history(host)["report"]["image"]["digest"] == V1 for host in ("n1", "n2"))


def test_settings_without_effect_get_a_warning_and_a_sites_own_get_none(deployed):
    run = deployed.run("pytorch", by_ansible=True, pytorch_verify_levle="full", pytorch_team="ai", pytorch_site_image={"pip": ["timm"]})
    assert ("Did you mean pytorch_verify_level?" in run.text, "pytorch_team" in run.text) == (True, False)
    assert (run.statuses["n1"], run.codes("n1")) == ("warn", ["setting_ignored"])


def test_a_mistyped_password_is_in_no_output_and_no_file(deployed):
    deployed.group_vars["all"] = {"pytorch_upstreams": {"nvcr.io": {"username": "me", "password:hunter2": None}}}
    run = deployed.run("pytorch", "-vv", succeeds=False)
    assert (run.codes("n1"), "a space after the colon" in run.text) == (["bad_setting"], True)
    assert not [text for text in (run.output, *(path.read_text() for path in run.written if path.exists())) if "hunter2" in text]
