import json
import random
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from lab import fleet

from plugins.module_utils._problems import problem
from plugins.plugin_utils._report import entries, files, html, text
from unit.builders import codes, facts, planned_node

NASTY = "</td></script><img src=x onerror=alert(1)> ]]> &amp; \"' {{ 7*7 }} \x1b[2J\x00"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def unreachable(message):
    return entries.unsurveyed_entry(problem("unreachable", message), "2026-12-25T06:00:00Z")


def test_failures_come_first_and_outliers_are_marked(tmp_path):
    nodes = fleet.judged(random.Random(1), 3, lambda *place: 0.8 if place == ("gpu0001", 2) else 1)
    nodes.update(down1=unreachable("No route"), down2=unreachable("No route"))
    files.write(tmp_path, nodes, [])
    page = Page(tmp_path / "report.html")
    order = ["2 of 5 nodes failed", "down1, down2: No route", "Remedy", "slow_against_peers", "Slow: gpu0001 cuda:2", "sha256:3f3f", "days"]
    assert sorted(order, key=page.text.index) == order
    assert sum(attributes.get("class") == "outlier" for _tag, attributes in page.tags) == 2  # one in each number format
    assert not [attributes for _tag, attributes in page.tags if {"src", "href"} & set(attributes)]
    assert (tmp_path / "failed-hosts.txt").read_text() == "down1\ndown2\n"
    assert json.loads((tmp_path / "report.json").read_text()) == {"format": 2, "nodes": nodes, "problems": []}
    counts = ElementTree.parse(tmp_path / "junit.xml").getroot().attrib
    assert (counts["tests"], counts["errors"], counts["failures"]) == ("29", "2", "0")


def test_markup_stays_text(tmp_path):
    rng = random.Random(0)
    nodes = {
        NASTY: unreachable(NASTY),
        f"2{NASTY}": fleet.node([{**fleet.device(0, 1, rng), "model": NASTY, "slow": ["float32"]}], driver=NASTY),
    }
    files.write(tmp_path, nodes, [problem("copy_failed", NASTY)])
    page = Page(tmp_path / "report.html")
    assert [tag for tag, _attributes in page.tags if tag in ("img", "script")] == ["script"]
    assert page.text.count(NASTY[:-6]) >= 6
    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert root.find(".//error").get("message").startswith(NASTY[:-6])
    assert root.get("failures") == "1"
    lines = text.table(["NODE"], [[host] for host in nodes]) + text.problem_lines(nodes, [])
    assert sum("<img" in line for line in lines) >= 3
    assert "\x1b" not in "".join(lines)


def test_only_a_device_that_passed_makes_a_node_green():
    passed, untested = {"status": "pass"}, {"status": "untested"}
    busy = [problem("device_busy", "in use")]
    assert entries.status([], [passed]) == "pass"
    assert entries.status(busy, [passed, untested]) == "warn"
    assert entries.status(busy, [untested]) == entries.status([], []) == "untested"


@pytest.mark.parametrize(
    ("statuses", "shared", "expected"),
    [
        (["pass", "pass"], [], ("pass", "Every device computed correctly")),
        (["pass", "untested"], [], ("untested", "Of 2 nodes, 1 node and 2 devices not tested")),
        (["fail", "untested", "untested"], [], ("fail", "1 of 3 nodes failed; 2 nodes and 4 devices not tested")),
        (["warn"], [], ("warn", "Warnings on 1 of 1 node")),
        (["warn", "unreachable", "fail"], [], ("fail", "2 of 3 nodes failed")),
        (["pass"], [problem("copy_failed", "lost")], ("fail", "The run failed")),
    ],
)
def test_the_headline_gives_the_worst_status(statuses, shared, expected):
    nodes = [{"status": status, "versions": {}, "devices": [{"device": "cuda:0", "status": status}] * 2} for status in statuses]
    assert html.headline(dict(enumerate(nodes)), shared) == expected


def test_the_list_of_failed_hosts_goes_when_none_fails(tmp_path):
    files.write(tmp_path, {"down": unreachable("No route")}, [])
    assert (tmp_path / "failed-hosts.txt").exists()
    files.write(tmp_path, fleet.judged(random.Random(0), 1, lambda *_: 1), [])
    assert not (tmp_path / "failed-hosts.txt").exists()


def test_nodes_share_a_line_for_an_all_reduce_and_for_an_image_passed_over():
    nodes = fleet.judged(random.Random(0), 2, lambda *_: 1)
    assert text.network_lines(nodes) == text.rejection_lines(nodes) == []
    for node, rate in zip(nodes.values(), (20.0, 12.5)):
        node["network_allreduce"] = {"nodes": 2, "ranks": 16, "library": "nccl", "bus_gbps": rate}
        node["rejected_images"] = [{**problem("driver_too_old", "It needs 590"), "name": "a/b:1"}]
    assert text.network_lines(nodes)[2:] == ["  gpu0000, gpu0001: correct sum, 12.5 GB/s bus bandwidth (16 ranks, nccl)"]
    assert text.rejection_lines(nodes)[2:] == ["  gpu0000, gpu0001: a/b:1: It needs 590"]


@pytest.mark.parametrize(
    ("version", "warns"),
    [("2.2.0a0+81ea7a4", True), ("1.13.1", True), ("2.9.1+cu128", True), ("2.10.0a0+b4e4ee81d3", True), ("2.10.0+rocm7.2", False),
     ("2.11.0a0+eb65b36914", False), ("2.13.0", False), ("3.0.0", False), ("unknown", False)],
)  # fmt: skip
def test_a_pytorch_whose_loader_runs_code_gets_a_warning(tree, version, warns):
    for ignored, expected in (([], ["torch_outdated"] * warns), (["torch_outdated"], [])):
        node = planned_node(facts(tree), ignore_checks=ignored)
        node.result = {"level": "smoke", "devices": [], "problems": [], "torch": {"version": version, "file": ""}, "allreduce": None}
        assert codes(entries.entry(node.host, "")["problems"]) == expected
