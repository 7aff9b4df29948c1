"""Bandwidths, all-reduces and pairs against peers and history; odd cards across nodes; trends and evidence in the report."""

import random
from datetime import datetime, timezone

import pytest
from lab import fleet

from plugins.module_utils._monitoring import metrics
from plugins.module_utils._node.evidence import with_evidence
from plugins.module_utils._problems import of_device, problem
from plugins.plugin_utils._planning import pairs, rates, trends, verdicts
from plugins.plugin_utils._planning.oddities import oddities
from plugins.plugin_utils._report import html, junit, text
from unit.builders import codes

HEALTHY = {"memory_gbps": 2900.0, "host_to_device_gbps": 50.0}


def training(rate, parameters=50_000_000):
    return {"tokens_per_second": rate, "spread": 0.01, "parameters": parameters, "number_format": "bfloat16"}


def node(allreduce=460.0, cards=4, tokens=4e5, together=1.5e6, parameters=50_000_000, **last_card):
    devices = [{**fleet.device(index, 1, random.Random(0), 0), **HEALTHY, "training": training(4e5)} for index in range(cards)]
    devices[-1].update(last_card, training=training(tokens, parameters))
    within = {"ranks": cards, "library": "nccl", "bus_gbps": allreduce, "training": training(together, parameters)}
    return {**fleet.node(devices), "allreduce": within}


def judged(first, again, peers=(), history=None):
    norms = verdicts.peer_norms(dict(enumerate([first, *peers])))
    suspected = verdicts.suspicions(first, norms, history or {}, fleet.DEFAULTS)
    found = verdicts.accuse(first["devices"], suspected, again["devices"], False)
    found += verdicts.accuse_allreduce(first["allreduce"], suspected, again["allreduce"], False)
    return found + verdicts.accuse_training(first["allreduce"], suspected, again["allreduce"], False)


@pytest.mark.parametrize(
    ("slow", "words"),
    [
        ({"memory_gbps": 2200.0}, "cuda:3 (0000:4a:00.0): memory bandwidth reaches 2,200 GB/s"),
        ({"host_to_device_gbps": 25.0}, "cuda:3 (0000:4a:00.0): bandwidth from the host reaches 25 GB/s"),
        ({"allreduce": 200.0}, "The all-reduce within the node reaches 200 GB/s"),
        ({"tokens": 2e5}, "cuda:3 (0000:4a:00.0): training reaches 200,000 tokens/s"),
        ({"together": 8e5}, "The training on all devices together reaches 800,000 tokens/s"),
    ],
)
def test_every_rate_is_judged_against_peers_and_history_twice(slow, words):
    (found,) = judged(node(**slow), node(**slow), [node(), node()])
    assert (found["code"], found["message"].startswith(words)) == ("slow_against_peers", True)
    assert judged(node(**slow), node(), [node(), node()]) == []

    history, entry = verdicts.remembered(node(cards=2), {}), node(cards=2, **slow)
    assert codes(judged(entry, node(cards=2, **slow), history=history)) == ["slow_against_history"]
    assert {key: set(rates) for key, rates in verdicts.remembered(entry, history).items()} == {
        key: set(rates) for key, rates in history.items()
    }  # It does not become the norm.


def test_training_is_compared_only_at_one_size_and_beside_one_cpu():
    slow, peers = {"tokens": 2e5, "together": 8e5}, [node(), node()]
    larger, older = node(parameters=9 * 10**7, **slow), {**node(cards=1, **slow), "cpu": "an older Xeon"}
    assert judged(larger, larger, peers) == judged(older, older, peers) == judged(node(tokens=3e5), node(tokens=3e5), peers) == []
    first = node(**slow)
    assert judged(first, node(parameters=10**6, tokens=1e5, together=9e9), peers) == []  # That was no second measurement of it.
    assert first["allreduce"]["training"] == training(8e5)


def test_either_rate_of_all_devices_together_has_them_all_measured_again():
    entry = node(allreduce=100.0, together=1e5)
    suspected = verdicts.suspicions(entry, verdicts.peer_norms({"a": entry, "b": node(), "c": node()}), {}, fleet.DEFAULTS)
    assert [each.device for each in suspected] == [rates.ALLREDUCE] * 2


def test_the_reports_show_training_and_what_was_left_out():
    entry = node(tokens=381_234.0, left_out={"flash attention": "<b>too old"})
    entry["allreduce"]["left_out"] = {"mixed precision": "no bfloat16"}
    page, suites = html.render({"a": entry, "b": entry}, [], datetime.now(timezone.utc)), junit.render({"a": entry}, [])
    for words in (
        "training 381,000 tokens/s",
        "together: 1,500,000 tokens/s",
        "a, b:</b> flash attention: &lt;b&gt;too old",
        "no bfloat16",
    ):
        assert words in page
    assert "training 381234 tokens/s\nLeft out: flash attention: &lt;b&gt;too old" in suites
    assert text.training_rates(entry) == "381,000 - 400,000"
    assert text.left_out_lines({"a": entry})[2:] == ["  a: flash attention: <b>too old", "  a: mixed precision: no bfloat16"]
    memory = {"remarks": {}, "drained": False, "tested_at": {}, "devices": [], "measured": entry["devices"]}
    assert 'torchyard_device_training_tokens_per_second{device="cuda:3",pci_address="0000:4a:00.0"} 381234\n' in metrics.render(memory, [])


def test_a_card_on_the_far_numa_node_or_an_older_bus_is_not_slow():
    assert judged(node(host_to_device_gbps=39.0), node(host_to_device_gbps=39.0), [node(), node()]) == []
    older = {**node(cards=1, host_to_device_gbps=25.0), "cpu": "an older Xeon"}
    assert judged(older, older, [node(), node()]) == []


def test_a_card_that_is_slow_from_the_start_of_the_burn_in_is_found_among_its_peers():
    entry = node()
    for device, rate in zip(entry["devices"], (650, 640, 400, 655)):
        device["burn_in"] = {"seconds": 60.2, "first_tflops": rate, "tflops": rate}
    suspected = verdicts.suspicions(entry, verdicts.peer_norms({"a": entry}), {}, fleet.DEFAULTS)
    (found,) = verdicts.accuse_after_burn_in(entry["devices"], suspected, is_error=True)
    assert (found["severity"], found["message"].startswith("cuda:2 (0000:3a:00.0): matmul under sustained load")) == ("error", True)


def named_by_pairs(speeds, rng):
    met = {host: {} for host in speeds}
    for _round in range(pairs.rounds_for(len(speeds))):
        formed = pairs.next_pairs(met)
        assert len({host for pair in formed for host in pair}) == len(speeds) // 2 * 2
        for one, other in formed:
            met[one][other] = met[other][one] = min(speeds[one], speeds[other]) * rng.gauss(1, 0.04)
    return set(pairs.slow_nodes(met, dict.fromkeys(speeds, fleet.DEFAULTS)))


@pytest.mark.parametrize("count", [3, 4, 5, 6, 7, 8, 9, 16])
def test_wherever_the_slow_node_stands_it_is_named_and_no_other(count):
    for slow in (None, *range(count)):
        speeds = {host: 10 if host == slow else 45 for host in range(count)}
        for seed in range(10):
            assert named_by_pairs(speeds, random.Random(seed)) == {slow} - {None}


@pytest.mark.parametrize("seed", range(5))
def test_ten_slow_nodes_in_a_thousand_are_found_in_two_rounds(seed):
    rng = random.Random(seed)
    slow = set(rng.sample(range(1000), 10))
    assert (pairs.rounds_for(1000), named_by_pairs({host: 20 if host in slow else 45 for host in range(1000)}, rng)) == (2, slow)


@pytest.mark.parametrize(
    ("key", "usual", "low", "code"), [("link_width", 16, 8, "link_degraded"), ("power_limit_watts", 700, 400, "power_capped")]
)
def test_a_nodes_only_card_is_compared_with_other_nodes(key, usual, low, code):
    nodes = {host: node(cards=1, **{key: low if host == "c" else usual}) for host in "abc"}
    assert {host: [(each["code"], each["message"][:12]) for each in found] for host, found in oddities(nodes).items()} == {
        "c": [(code, "0000:1a:00.0")]
    }
    assert not oddities({host: node(cards=1, **{key: usual if host == "c" else low}) for host in "abc"})


def test_a_port_that_never_came_up_shows_against_other_nodes():
    found = oddities({host: {**node(), "active_ports": 7 if host == "b" else 8} for host in "abc"})
    assert {host: codes(problems) for host, problems in found.items()} == {"b": ["network_degraded"]}


def test_a_trend_follows_the_card_and_keeps_its_slow_and_failed_runs():
    earlier = []
    for day, (status, rate) in enumerate([("pass", 50.0)] * 10 + [("warn", 40.0), ("untested", None), ("fail", None)], 1):
        is_lost = status == "fail"
        device = {**fleet.device(0, 1, random.Random(0)), "status": status, "matmul_tflops": {"float32": rate} if rate else {}}
        device.update({"device": None, "uuid": None} if is_lost else {"serial": "77"})
        trends.carry_on([device], earlier, f"2026-12-{day:02}")
        earlier = [device]
    assert [point["tflops"] for point in device["trend"]] == [50.0] * 8 + [40.0, None]
    assert (device["serial"], device["uuid"], html.trend_bars(device["trend"])) == ("77", "GPU-0", "\u2588" * 8 + "\u2583\u00d7")

    replacement = {**fleet.device(0, 1, random.Random(0)), "uuid": "GPU-new"}
    trends.carry_on([replacement], earlier, "2026-12-20")
    assert (len(replacement["trend"]), "serial" in replacement) == (1, False)


def test_the_page_shows_a_failed_cards_evidence_as_text():
    entry = node(cards=2)
    for device, partition in zip(entry["devices"], ("cuda:0", "cuda:1")):
        device.update(pci_address="0000:1a:00.0", partition="3g.40gb", device=partition)
    card = {"pci_address": "0000:1a:00.0", "pci_id": "10de:2330", "model": "H100", "uuid": "GPU-0", "serial": "165"}
    card.update(signals={"dram_uncorrectable": 57}, log=["[9.0] NVRM: Xid 48, name=<script>"])
    entry["problems"] = [of_device(entry["devices"][1], problem("wrong_result", "element [3, 4] is 5, not 6"))]
    entry["devices"] = with_evidence(entry["devices"], {"devices": [card], "driver_version": "580.1"}, entry["problems"])
    assert [(device["status"], "evidence" in device) for device in entry["devices"]] == [("pass", False), ("fail", True)]

    page = html.render({"gpu1": entry}, [], datetime.now(timezone.utc))
    for words in ("Serial number: 165", "Driver: 580.1", "dram_uncorrectable: 57", "name=&lt;script&gt;", "wrong_result: element"):
        assert words in page
