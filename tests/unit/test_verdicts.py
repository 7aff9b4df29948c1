import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import fleet, hardware

from plugins.module_utils._node.slurm import parse_allocation
from plugins.module_utils._system.host import Host
from plugins.module_utils._vendors.known import VENDORS
from plugins.plugin_utils._planning import verdicts
from plugins.plugin_utils._planning.allreduce_groups import absentees
from plugins.plugin_utils._planning.oddities import oddities
from unit.builders import codes, facts, plan


def flagged(nodes):
    return {(host, index) for host, node in nodes.items() for index, device in enumerate(node["devices"]) if device["status"] != "pass"}


def history_of(nodes, before=None):
    return {host: verdicts.remembered(node, (before or {}).get(host, {})) for host, node in nodes.items()}


@pytest.mark.parametrize("seed", range(20))
def test_in_a_thousand_devices_exactly_the_slow_ones_are_flagged(seed):
    rng = random.Random(seed)
    history = history_of(fleet.judged(rng, 125, lambda *_: 1)) if seed % 2 else None
    slow = {(f"gpu{number // 8:04}", number % 8) for number in rng.sample(range(1000), [0, 1, 10, 50, 100][seed % 5])}
    assert flagged(fleet.judged(rng, 125, lambda *place: 0.85 if place in slow else 1, history)) == slow


def test_noisy_peers_do_not_excuse_a_third_of_their_rate():
    speeds = [1.6, 1.3, 1, 0.8, 1.5, 0.9, 1.2, 0.35]
    nodes = fleet.judged(random.Random(0), 1, lambda _host, index: speeds[index])
    assert (flagged(nodes), codes(nodes["gpu0000"]["problems"])) == ({("gpu0000", 7)}, ["slow_against_peers"])


@pytest.mark.parametrize(("nodes", "slow_cards"), [(1, 4), (2, 4), (25, 4), (25, 5)])
def test_half_of_the_cards_or_more_do_not_hide_each_other(nodes, slow_cards):
    for seed in range(10):
        judged = fleet.judged(random.Random(seed), nodes, lambda _host, index: 0.72 if index < slow_cards else 1)
        assert flagged(judged) == {(host, index) for host in judged for index in range(slow_cards)}
    assert "below the upper quartile of its peers" in judged["gpu0000"]["problems"][0]["message"]


# A card's own speed. Like GPUs differ by 8% on average and by up to 22% (arXiv 2208.11035).
HEALTHY_SPREADS = {
    "normal": lambda rng: rng.gauss(1, 0.025),
    "even": lambda rng: rng.uniform(0.93, 1.07),
    "a tail of warm ones": lambda rng: 1 - min(0.15, rng.expovariate(1 / 0.025)),
    "air and water": lambda rng: rng.gauss(rng.choice((0.92, 1)), 0.015),
    "a few fast ones": lambda rng: rng.gauss(1.1 if rng.random() < 0.2 else 1, 0.015),
}


@pytest.mark.parametrize("spread", HEALTHY_SPREADS)
@pytest.mark.parametrize("count", [4, 8, 32, 1000])
def test_the_upper_quartile_accuses_no_healthy_card_that_the_median_lets_pass(spread, count):
    rng = random.Random(count)
    for _fleet in range(8000 // count):
        speeds = [HEALTHY_SPREADS[spread](rng) for _card in range(count)]
        median, quartile = verdicts.Norm.of(speeds).comparisons("slow_against_peers", "float32", "its peers", fleet.DEFAULTS)
        assert [speed for speed in speeds if median.floor <= speed < quartile.floor] == []


def test_one_fast_card_accuses_nobody():
    for speeds in ([1, 1, 2], [1, 1, 1, 2]):
        node = fleet.node([fleet.device(index, speed, random.Random(0)) for index, speed in enumerate(speeds)])
        assert verdicts.suspicions(node, verdicts.peer_norms({"a": node}), {}, fleet.DEFAULTS) == []


def test_one_bad_measurement_accuses_nobody():
    once = iter([0.5])
    nodes = fleet.judged(random.Random(0), 2, lambda *place: next(once, 1) if place == ("gpu0001", 3) else 1)
    assert not flagged(nodes)
    assert nodes["gpu0001"]["devices"][3]["matmul_tflops"]["float32"] > 45


def test_a_fleet_that_is_slow_all_over_is_caught_by_its_past_or_by_the_datasheet():
    rng = random.Random(0)
    history = history_of(fleet.judged(rng, 2, lambda *_: 1))
    assert not flagged(fleet.judged(rng, 2, lambda *_: 0.7))
    for _run in range(8):  # and slow results do not become the new normal
        nodes = fleet.judged(rng, 2, lambda *_: 0.7, history)
        history = history_of(nodes, history)
    assert (nodes["gpu0000"]["status"], codes(nodes["gpu0000"]["problems"])) == ("warn", ["slow_against_history"] * 8)
    node = fleet.judged(rng, 2, lambda *_: 0.4, is_error=True)["gpu0000"]
    assert (node["status"], codes(node["problems"])) == ("fail", ["slow_against_datasheet"] * 8)


@pytest.mark.parametrize("difference", [{"model": "other"}, {"partition": "1g.10gb"}, {"matrix_size": 8192}])
def test_only_like_devices_are_peers(difference):
    rng = random.Random(0)
    node = fleet.node([*(fleet.device(index, 1, rng) for index in range(7)), {**fleet.device(7, 0.7, rng), **difference}])
    assert verdicts.suspicions(node, verdicts.peer_norms({"a": node}), {}, fleet.DEFAULTS) == []


@pytest.mark.parametrize(("status", "expected"), [("untested", "pass"), ("fail", "fail")])
def test_a_second_measurement_that_did_not_happen_or_failed(status, expected):
    rng = random.Random(0)
    node = fleet.node([fleet.device(0, 0.1, rng)])
    suspected = verdicts.suspicions(node, {}, {}, fleet.DEFAULTS)
    assert suspected
    assert verdicts.accuse(node["devices"], suspected, [{"device": "cuda:0", "status": status, "matmul_tflops": {}}], False) == []
    assert node["devices"][0]["status"] == expected


def test_the_history_keeps_the_keys_of_release_1_0_and_the_last_five_rates_of_one_image():
    node = fleet.node([{**fleet.device(0, 1, random.Random(0)), "matmul_tflops": {"float32": 52.0}}])
    key = f"0000:1a:00.0 GPU-0 cuda:0 {fleet.MODEL}  sha256:{'3f' * 32} float32 4096"
    earlier = {key: [1, 2, 3, 4, 5], key.replace("3f", "00"): [9]}
    assert verdicts.remembered(node, earlier) == {key: [2, 3, 4, 5, 52.0]}
    assert verdicts.remembered({**node, "image": None, "devices": []}, earlier) == earlier


def test_the_odd_driver_and_card_count():
    def node(cards=8, **options):
        return fleet.node([fleet.device(index, 1, random.Random(0)) for index in range(cards)], **options)

    odd = oddities({"a": node(), "b": node(), "c": node(7), "d": node(driver="535.104.05")})
    assert {host: codes(problems) for host, problems in odd.items()} == {"c": ["odd_card_count"], "d": ["odd_driver"]}
    assert odd["c"][0]["message"] == f"It has 7 cards, while 3 of 4 nodes with {fleet.MODEL} have 8 cards"
    assert not oddities({"a": node(), "b": node(), "c": node(driver=None)})
    assert not oddities({"a": node(), "b": node(), "c": node(4), "d": node(4)})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CPUAlloc=0 CPUTot=8 GresUsed=gpu:0", (0, set())),
        ("CPUAlloc=0\n   GresUsed=gpu:a100:0(IDX:N/A),shard:a100:0(0/8,0/8)\n", (0, set())),
        ("CPUAlloc=16 GresUsed=gpu:a100:3(IDX:0-1,5),gpu:(null):1(IDX:7),nic:2(IDX:2-3)", (16, {0, 1, 5, 7})),
        ("CPUAlloc=2 GresUsed=gpu:1", (2, None)),
        ("CPUAlloc=2 GresUsed=gpu:a100:0(IDX:N/A),shard:a100:3(3/8,0/8)", (2, None)),
    ],
)
def test_slurms_allocation(text, expected):
    assert parse_allocation(text) == expected


@given(st.sets(st.integers(0, 63), min_size=1), st.integers(0, 512), st.sampled_from(["", ":h100", ":(null)", ":1g.10gb"]))
def test_any_allocation_is_read_back(numbers, cpus, kind):
    assert parse_allocation(f"CPUAlloc={cpus} GresUsed=gpu{kind}:{len(numbers)}(IDX:{','.join(map(str, numbers))})\n") == (cpus, numbers)


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_a_process_on_a_card_makes_it_busy(tree, vendor):
    getattr(hardware, vendor)(tree)
    tree.tool("nvidia-smi", "--query-compute-apps=*", "00000000:2A:00.0, 4242, /usr/bin/python\n")
    tree.write("/sys/class/kfd/kfd/proc/4242/vram_5001", "0\n")
    tree.write("/sys/class/kfd/kfd/proc/4242/vram_5002", "4096\n")
    ((device, user),) = VENDORS[vendor].busy(Host(str(tree.root)), plan(facts(tree)).spec["units"]).items()
    assert (device, user[:12]) == ("cuda:1", "process 4242")


@pytest.mark.parametrize(
    ("missing", "expected"),
    [([[], [], []], []), ([[2], [2], [0]], [2]), ([[1, 2], [0], [0]], [0]), ([None, [0], [0]], [0]), ([[1], None], [1])],
)
def test_which_rank_is_blamed(missing, expected):
    assert absentees([None if ranks is None else {"missing": ranks} for ranks in missing]) == expected
