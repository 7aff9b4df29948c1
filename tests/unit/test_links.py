"""Copies between a node's cards: their paths, who is named when they are slow or wrong, and what can explain that."""

import json
import random
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import fleet, hardware

from plugins.module_utils._health import checks
from plugins.module_utils._node import link_causes, pci_settings, topology
from plugins.module_utils._system.host import Host
from plugins.module_utils._system.process import Outcome
from plugins.module_utils._system.shapes import Shape
from plugins.module_utils._types import Links
from plugins.plugin_utils._planning import links, verdicts
from plugins.plugin_utils._planning.oddities import odd_firmware
from plugins.plugin_utils._report import entries, html, text
from plugins.plugin_utils._state.suspicion import Comparison
from plugins.plugin_utils._steps import judging
from unit.builders import codes, facts, planned_node
from unit.linked_nodes import ACS_ON, BUILDS, Machine, config_space, port_above

FAILED = {"error": {"code": "probe_failed", "message": "NCCL error"}}


@pytest.fixture
def build(tmp_path):
    folders = (tmp_path / str(number) for number in range(100))
    return lambda name, **options: Machine(next(folders), name, **options)


def both_ways(one, other):
    return [(one, other), (other, one)]


def judged(machine, peers=(), history=None, again=None, cards=None, is_error=False):
    """Measure, compare and measure again, as a run does."""
    entry = machine.probe(cards)
    nodes = dict(enumerate([entry, *peers]))
    suspected = links.suspicions(entry, links.peer_norms(nodes), history or {}, fleet.DEFAULTS)
    if suspected:
        entry["problems"] += links.accuse(entry, suspected, again or machine.probe(cards), odd_firmware(nodes).get(0, {}), is_error)
    entry["status"] = entries.status(entry["problems"], entry["devices"])
    assert Shape(Links).flaw(entry["links"]) is None
    return entry


def only_problem(entry):
    (found,) = entry["problems"]
    return found


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        ("nvswitch", ["NVSwitch"]),
        ("four on a board", ["NVLink x4"]),
        ("cube mesh", ["NVLink x1", "NVLink x2", "PCIe x16 between sockets"]),
        ("bridges in pairs", ["NVLink x12", "PCIe x16 within a socket", "PCIe x16 between sockets"]),
        ("switches", ["PCIe x16 through a switch", "PCIe x16 within a socket", "PCIe x16 between sockets"]),
        ("mi250", ["XGMI of 200 GB/s", "XGMI of 50 GB/s", "XGMI", "XGMI of 100 GB/s"]),
    ],
)
def test_the_kinds_of_path(build, name, paths):
    assert [path["name"] for path in build(name).probe()["links"]["paths"]] == paths


@pytest.mark.parametrize("name", BUILDS)
def test_a_healthy_node_is_quiet_alone_among_peers_over_time_and_with_any_cards_busy(build, name):
    machine, history, rng = build(name, acs=ACS_ON, iommu="DMA-FQ"), {}, random.Random(0)
    machine.devices[0]["firmware"] = "1"
    for device in machine.devices[1:]:
        device["firmware"] = "2"
    peers = [machine.probe() for _node in range(5)]
    for run in range(20):
        cards = rng.sample(range(machine.count), rng.randint(2, machine.count)) if run % 2 else None
        entry = judged(machine, peers[: run % 6], history, cards=cards)
        assert (entry["problems"], {"slow", "causes"} & set(entry["links"])) == ([], set())
        history = verdicts.remembered(entry, history)
    page = html.render({"gpu1": entry}, [], datetime.now(timezone.utc))
    assert ("Copies in GB/s" in page, "ACS" in page, "IOMMU" in page, "that have a problem" in page) == (True, False, False, False)


@pytest.mark.parametrize("name", [name for name in BUILDS if name != "two with a bridge"])
def test_a_lone_node_names_the_pair_at_half_its_rate(build, name):
    machine = build(name)
    machine.slow_down(both_ways(2, 3), 0.5)
    entry = judged(machine)
    found = only_problem(entry)
    assert (found["code"], found["severity"], found["device"], entry["links"]["slow"]) == ("slow_link", "warning", None, [[2, 3], [3, 2]])
    assert found["message"].startswith("Copies between cuda:2 (0000:3a:00.0) and cuda:3 (0000:4a:00.0) are slow: down to ")
    assert ("network" in found["remedy"], "explain" in found["message"]) == (False, False)


def test_one_direction_is_named_as_that(build):
    machine = build("nvswitch")
    machine.slow_down([(5, 1)], 0.1)
    assert only_problem(judged(machine))["message"].startswith("Copies from cuda:5 (0000:6a:00.0) to cuda:1 (0000:2a:00.0) are slow: 3")


@pytest.mark.parametrize("name", ["nvswitch", "four on a board", "mi300x"])
@pytest.mark.parametrize("ends", [[0], [1], [0, 1]], ids=["sending", "receiving", "both"])
def test_the_card_is_named_if_all_its_links_are_slow(build, name, ends):
    machine = build(name)
    machine.slow_down([pair for pair in machine.pairs if 1 in (pair[end] for end in ends)], 0.5)
    entry = judged(machine, is_error=True)
    found = only_problem(entry)
    assert (found["device"], found["pci_address"], found["severity"]) == ("cuda:1", "0000:2a:00.0", "error")
    assert [device["device"] for device in entry["devices"] if device["status"] != "pass"] == ["cuda:1"]


def test_two_bad_cards_and_a_bad_pair_are_told_apart(build):
    machine = build("nvswitch")
    machine.slow_down([pair for pair in machine.pairs if {0, 5} & set(pair)] + both_ways(2, 3), 0.3)
    assert [each["device"] for each in judged(machine)["problems"]] == ["cuda:0", "cuda:5", None]


def test_two_bad_cards_of_four_are_both_named_against_like_nodes(build):
    machine = build("four on a board")
    peers = [machine.probe(), machine.probe()]
    machine.slow_down([pair for pair in machine.pairs if {0, 3} & set(pair)], 0.3)
    assert [each["device"] for each in judged(machine, peers)["problems"]] == ["cuda:0", "cuda:3"]


def test_a_card_that_has_lost_links_to_the_nvswitch_is_no_kind_of_its_own(build):
    machine = build("nvswitch")
    own = [pair for pair in machine.pairs if 6 in pair]
    machine.own.update(dict.fromkeys(own, 9))
    machine.describe_links()
    machine.slow_down(own, 0.5)
    assert only_problem(judged(machine))["device"] == "cuda:6"


def test_a_bridge_that_has_failed_shows_against_like_nodes_and_against_the_past(build):
    machine = build("bridges in pairs")
    peers, history = [machine.probe(), machine.probe()], verdicts.remembered(machine.probe(), {})
    machine.own.update(dict.fromkeys(both_ways(4, 5), 0))
    machine.rates.update(dict.fromkeys(both_ways(4, 5), 26))
    machine.describe_links()
    assert judged(machine)["problems"] == []  # Nothing says that it ever had one.
    assert (
        "over PCIe x16 through a switch, 90% below the median of this pair on like nodes" in only_problem(judged(machine, peers))["message"]
    )
    for _run in range(8):  # and it does not become the norm
        entry = judged(machine, history=history)
        history = verdicts.remembered(entry, history)
    assert "below its own earlier rate" in only_problem(entry)["message"]


@pytest.mark.parametrize("name", ["two with a bridge", "nvswitch"])
def test_no_card_is_named_where_all_pairs_are_slow(build, name):
    machine = build(name)
    peers = [machine.probe(), machine.probe()]
    machine.slow_down(machine.pairs, 0.4)
    found = only_problem(judged(machine, peers))
    assert (found["device"], found["message"].startswith("Copies between cuda:0")) == (None, True)


def test_nodes_that_were_sold_without_bridges_are_not_compared_with_those_that_have_them(build):
    assert judged(build("switches"), [build("bridges in pairs").probe() for _node in range(4)])["problems"] == []


def test_like_nodes_clear_a_pair_that_is_slow_by_design(build):
    machine = build("switches")
    machine.slow_down(both_ways(6, 7), 0.5)
    assert (codes(judged(machine)["problems"]), judged(machine, [machine.probe(), machine.probe()])["problems"]) == (["slow_link"], [])


def test_pairs_are_not_compared_within_a_node_whose_paths_are_unknown(build):
    silent, guest = build("bridges in pairs"), build("switches", acs=ACS_ON)
    silent.topo = Outcome(255, "", "Failed to run topology matrix")
    guest.tree.write("/proc/cpuinfo", "flags\t: fpu hypervisor\n")
    for machine in (silent, guest):
        entry = judged(machine)
        assert (entry["problems"], [path["route"] for path in entry["links"]["paths"]]) == ([], ["unknown"])
    assert "pci" not in entry["links"]


def test_a_link_is_accused_only_if_it_is_slow_again(build):
    machine = build("nvswitch")
    healthy, without_it = machine.probe(), machine.probe([0, 2, 3])
    machine.slow_down([(0, 1)], 0.2)
    assert judged(machine, again=without_it)["problems"] == []
    entry = judged(machine, again=healthy)
    assert (entry["problems"], entry["links"]["gbps"][0][1]) == ([], healthy["links"]["gbps"][0][1])


def test_a_slow_link_is_named_when_the_all_reduce_fails(build):
    machine = build("nvswitch")
    machine.printed["allreduce.py"] = FAILED
    machine.slow_down(both_ways(0, 7), 0.05)
    entry = judged(machine)
    assert (entry["allreduce"], codes(entry["problems"])) == (None, ["allreduce_failed", "slow_link"])


def drains(found):
    return checks.finding(found, ["full"], "")["drains"]


def test_a_wrong_copy_names_its_pair(build):
    machine = build("nvswitch", acs=ACS_ON, iommu="DMA")
    machine.wrong = {(3, 1)}
    entry = judged(machine)
    found = only_problem(entry)
    assert found["message"] == "Copies from cuda:3 (0000:4a:00.0) to cuda:1 (0000:2a:00.0) are wrong: element [7] is 0, not 5"
    assert (found["code"], drains(found), entry["links"]["broken"], entry["links"]["gbps"][3][1]) == ("wrong_result", True, [[3, 1]], None)


@pytest.mark.parametrize(("iommu", "is_hardware"), [("DMA-FQ", False), ("identity", True), (None, True)])
def test_copies_that_the_iommu_can_have_lost_fail_the_node_and_do_not_drain_it(build, iommu, is_hardware):
    machine = build("switches", iommu=iommu)
    machine.wrong = set(machine.pairs)
    machine.printed["allreduce.py"] = {"error": {"code": "wrong_result", "message": "the all-reduce gave a wrong sum on rank 0"}}
    found = judged(machine)["problems"]
    assert [(each["code"], each["severity"], drains(each)) for each in found] == [("wrong_result", "error", is_hardware)] * 2
    assert ("and 24 more are wrong" in found[0]["message"], "iommu=pt" in found[0]["remedy"]) == (True, not is_hardware)


def test_a_copy_that_hangs_is_named_and_the_earlier_rates_are_kept(build):
    machine = build("four on a board")
    machine.printed["links.py"] = {
        "pairs": [{"source": 0, "target": 1, "peer_access": True, "gbps": 90.0}],
        "copying": {"source": 0, "target": 2, "peer_access": True},
        "error": {"code": "device_hung", "message": "no end after 60 s"},
    }
    entry = judged(machine)
    found = only_problem(entry)
    assert found["message"] == "Copies from cuda:0 (0000:1a:00.0) to cuda:2 (0000:3a:00.0): no end after 60 s"
    assert (found["severity"], drains(found), entry["links"]["gbps"][0]) == ("error", False, [None, 90.0, None, None])


def test_acs_the_iommu_and_firmware_are_named_for_the_pair_that_they_touch(build):
    machine = build("switches", acs=ACS_ON, iommu="DMA")
    for card, device in enumerate(machine.devices):
        device["firmware"] = "96.00.11" if card in (3, 7) else "96.00.99"
    machine.slow_down(both_ways(2, 3), 0.3)
    entry = judged(machine)
    assert entry["links"]["causes"] == [
        f"ACS is on at {port_above(2)}, {port_above(3)}, and sends the cards' traffic through the CPU",
        "the IOMMU translates the cards' addresses",
        "the firmware of cuda:3 is 96.00.11, while most like cards have 96.00.99",
    ]
    found, page = only_problem(entry), html.render({"gpu1": {**entry, "problems": []}}, [], datetime.now(timezone.utc))
    assert found["message"].endswith("; ".join(entry["links"]["causes"]))
    assert [word in found["remedy"] for word in ("ACS off", "iommu=pt", "same firmware", "Reseat")] == [True] * 4
    assert page.index("that have a problem") < page.index('class="bad"') < page.index("ACS is on at")


@pytest.mark.parametrize(
    ("name", "pair", "words"), [("bridges in pairs", (2, 3), []), ("mi250", (2, 3), []), ("switches", (0, 7), ["IOMMU"])]
)
def test_a_setting_is_not_named_for_traffic_that_does_not_pass_it(build, name, pair, words):
    machine = build(name, acs=ACS_ON, iommu="DMA")
    machine.slow_down([pair], 0.2)
    assert [word for word in ("ACS", "IOMMU") if word in only_problem(judged(machine))["message"]] == words


def test_a_pair_that_has_lost_peer_access_says_so(build):
    machine = build("nvswitch")
    machine.without_peer_access = {(0, 1)}
    machine.slow_down([(0, 1)], 0.05)
    assert "peer access is off" in only_problem(judged(machine))["message"]


@pytest.mark.parametrize(("name", "is_named"), [("switches", True), ("nvswitch", False)])
def test_acs_can_explain_an_all_reduce_that_fails_over_pcie(build, name, is_named):
    machine = build(name, acs=ACS_ON)
    machine.printed["allreduce.py"] = FAILED
    assert ("ACS is on" in only_problem(machine.probe())["message"]) == is_named


@pytest.mark.parametrize(("bus_gbps", "words"), [(200.0, "The training on all devices"), (50.0, "The all-reduce within the node")])
def test_what_is_slow_together_gets_one_problem_with_its_causes(build, tree, bus_gbps, words):
    machine, node = build("switches", acs=ACS_ON), planned_node(facts(tree)).host
    machine.printed["allreduce.py"]["training"] = {"tokens_per_second": 9e5, "parameters": 7}
    nodes = {"a": machine.probe(), "b": machine.probe()}
    machine.printed["allreduce.py"].update(bus_gbps=bus_gbps, training={"tokens_per_second": 3e5, "parameters": 7})
    first = nodes["c"] = machine.probe()
    node.suspicions, node.odd_firmware = verdicts.suspicions(first, verdicts.peer_norms(nodes), {}, fleet.DEFAULTS), {"cuda:1": "is odd"}
    (found,) = judging._accuse(node, first, machine.probe())
    assert (found["message"].startswith(words), found["message"].endswith("the CPU; the firmware of cuda:1 is odd")) == (True, True)
    assert (first["allreduce"]["slow_training"], first["links"]["causes"][0][:9]) == (True, "ACS is on")


@pytest.mark.parametrize(("transport", "is_named"), [("p2p+rdma", True), ("p2p+tcp", False)])
def test_acs_and_the_iommu_can_explain_a_slow_all_reduce_across_nodes(build, tree, transport, is_named):
    pci, node = build("nvswitch", acs=ACS_ON, iommu="DMA").probe()["links"]["pci"], planned_node(facts(tree)).host
    node.network = {"nodes": 2, "ranks": 16, "library": "nccl", "transport": transport, "bus_gbps": 20.0, "pci": pci}
    found = judging._judge_link(None, node, Comparison("slow_link", 140, 200, "the median of the other nodes"))
    assert [words in found["message"] for words in ("90% below", "and 4 more, and sends", "IOMMU")] == [True, is_named, is_named]


def test_firmware_is_odd_among_the_fleets_cards_or_else_among_the_nodes():
    def node(*versions):
        return fleet.node([{**fleet.device(card, 1, random.Random(0)), "firmware": version} for card, version in enumerate(versions)])

    assert {host: list(odd) for host, odd in odd_firmware({"a": node(*"11"), "b": node(*"11"), "c": node(*"22")}).items()} == {
        "c": ["cuda:0", "cuda:1"]
    }
    assert odd_firmware({"a": node(*"1111"), "b": node(*"2223")}) == {"b": {"cuda:3": "is 3, while most like cards have 2"}}
    assert not odd_firmware({"a": node(*"11"), "b": node(*"22")})


def settings_with(machine, config):
    (machine.tree.root / f"sys/bus/pci/devices/{port_above(0)}/config").write_bytes(config)
    return pci_settings.read(Host(str(machine.tree.root)), [hardware.address(0)])


@pytest.mark.parametrize(
    ("config", "redirects"),
    [
        *((config_space(bit), bit in (0x04, 0x08, 0x20)) for bit in (0, 0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40)),
        (config_space(None), False),
        (bytes(256), False),  # plain PCI
        (b"\xff" * 4096, False),  # gone from the bus
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_only_acs_that_redirects_counts_and_not_on_the_root_port(build, config, redirects):
    assert settings_with(build("two with a bridge"), config)["acs"] == ({hardware.address(0): [port_above(0)]} if redirects else {})


def test_acs_that_cannot_be_read_is_not_taken_for_off(build):
    pci = settings_with(build("two with a bridge"), config_space(ACS_ON)[:64])
    assert (pci["acs"], link_causes.of_network(pci)) == (None, [link_causes.ACS_UNREAD])


def test_any_configuration_space_is_read_to_an_end(build):
    machine, rng = build("two with a bridge"), random.Random(0)
    for _case in range(200):
        assert settings_with(machine, rng.randbytes(rng.randint(256, 4096)))["acs"] is not None


@pytest.mark.parametrize(
    ("kind", "mode"), [(None, "off"), ("identity", "passthrough"), ("DMA", "translated"), ("DMA-FQ", "translated"), ("unknown", "unknown")]
)
def test_the_iommus_mode(build, kind, mode):
    assert build("two with a bridge", iommu=kind).probe()["links"]["pci"]["iommu"] == mode


@given(st.lists(st.sampled_from(["GPU0", "GPU1", "GPU12", "GPU", " X ", "NV4", "SYS", "\t", "\n", "\x1b[4m", "GPU\u0663"])))
def test_any_matrix_gives_only_pairs_of_two_cards(words):
    assert all({one, other} <= {0, 1, 12} and one != other for one, other in topology.parse_matrix("".join(words)))


def test_the_report_says_where_there_are_no_such_copies(build):
    gaudi, mig, mixed = (build("four on a board") for _node in range(3))
    gaudi.deployment["spec"]["backend"] = "hpu"
    for unit in (*mig.deployment["spec"]["units"], *mixed.deployment["spec"]["units"][:2]):
        unit["partition"] = "3g.40gb"
    nodes = {"gaudi": gaudi.probe(), "mig": mig.probe(), "mixed": mixed.probe()}
    assert [(node["problems"], node["links"]["devices"]) for node in nodes.values()] == [([], []), ([], []), ([], ["cuda:2", "cuda:3"])]
    assert ["links.py" in machine.requests for machine in (gaudi, mig, mixed)] == [False, False, True]
    said = " ".join(text.left_out_lines(nodes))
    assert ("gaudi: copies between cards: with this vendor" in said, "mig, mixed: copies between cards: they" in said) == (True, True)


def test_training_and_what_it_left_out_pass_through(build):
    machine = build("two with a bridge")
    machine.printed["allreduce.py"].update(training={"tokens_per_second": 9.0}, left_out={"mixed precision": "no bfloat16"})
    assert (machine.probe()["allreduce"], machine.requests["allreduce.py"]["train"]) == (machine.printed["allreduce.py"], True)


@pytest.mark.parametrize(("doubt", "is_hardware"), [({}, True), ({"doubtful": True}, False)])
def test_only_a_certain_error_of_the_ranks_drains(build, doubt, is_hardware):
    machine = build("two with a bridge")
    machine.printed["allreduce.py"] = {"error": {"code": "wrong_result", "message": "rank 1 differs", **doubt}}
    found = only_problem(machine.probe())
    assert (found["code"], found["message"], drains(found)) == (
        "wrong_result",
        "The test of all devices together: rank 1 differs",
        is_hardware,
    )


@pytest.mark.parametrize("name", ["nvswitch", "cube mesh"])
def test_a_matrix_of_eight_cards_adds_at_most_3_kb_to_each_report(build, name):
    entry = build(name, acs=ACS_ON).probe()
    without = {key: value for key, value in entry.items() if key != "links"}
    pages = [html.render({"gpu1": each}, [], datetime.now(timezone.utc)) for each in (entry, without)]
    documents = [json.dumps({"nodes": {"gpu1": each}}, indent=1) for each in (entry, without)]
    assert [500 < len(larger) - len(smaller) < 3300 for larger, smaller in (pages, documents)] == [True, True]
