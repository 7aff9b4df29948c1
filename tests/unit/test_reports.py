import json
import random
from html.parser import HTMLParser
from xml.etree import ElementTree

from lab import fleet

from plugins.module_utils._problems import problem
from plugins.plugin_utils._report import entries, files, text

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
    return entries.entry(
        {"facts": None, "plan": None, "result": None, "problems": [problem("unreachable", message)]}, "2026-12-25T06:00:00Z"
    )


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
    assert json.loads((tmp_path / "report.json").read_text()) == {"format": 1, "nodes": nodes, "problems": []}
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
    assert "\x1b" not in "".join(text.results(nodes, []))


def test_only_a_device_that_passed_makes_a_node_green():
    passed, untested = {"status": "pass"}, {"status": "untested"}
    busy = [problem("device_busy", "in use")]
    assert entries.status([], [passed]) == "pass"
    assert entries.status(busy, [passed, untested]) == "warn"
    assert entries.status(busy, [untested]) == entries.status([], []) == "untested"
