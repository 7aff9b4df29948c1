"""A crash or a hang blames the hardware only with evidence against its card. The expected answers are model-labelled."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from lab import hardware
from lab.hardware import address

from plugins.module_utils._health import blame
from plugins.module_utils._health.judging import judge_card
from plugins.module_utils._problems import problem
from plugins.module_utils._system import probing, process
from plugins.module_utils._system.process import Outcome
from plugins.module_utils._vendors.base import new_spec, new_unit
from plugins.module_utils._vendors.known import VENDORS
from unit.modules import pull_app

CASES = Path(__file__).resolve().parents[3] / "shared/cases/open"
TIMEOUT = 300
PASSES = {"seconds": 9}


def killed(number, name, output=""):
    return {"error": {"code": "device_crashed", "message": f"its process was killed by signal {number} ({name})"}, "output": output}


def raised(text):
    return {"error": {"code": "probe_failed", "message": " ".join(f"RuntimeError: {text}".split())}, "output": f"RuntimeError: {text}"}


SEGFAULT, KILLED = killed(11, "Segmentation fault"), killed(9, "Killed")
HANGS = {"error": {"code": "device_hung", "message": f"no end after {TIMEOUT} s"}}
ILLEGAL_ACCESS = raised("CUDA error: an illegal memory access was encountered")
PAGE_FAULT = killed(6, "Aborted", "Memory access fault by GPU node-2 (Agent handle: 0x5) on address 0x7f. Reason: Unknown.")
BAD_ATTENTION = {"error": {"code": "wrong_result", "message": "attention differs from the plain formula", "doubtful": True}}
ECC = raised("CUDA error: uncorrectable ECC error encountered")
NO_SYMBOL = killed(6, "Aborted", "Could not load library libcudnn_ops.so.9. Error: libcudnn_ops.so.9: undefined symbol: cudnnGetLibConfig")
WARNED = killed(11, "Segmentation fault", "A1 with CUDA capability sm_130 is not compatible with the current PyTorch installation.")


def lines_of(records):
    return "".join(f"{probing.MARK}{json.dumps(record)}\n" for record in records)


def weighed(*records, of_health=(), units=None):
    """Return the problems of a probe whose devices printed these records. units has what differs from like cards."""
    alike = [{**new_unit(f"cuda:{n}"), "pci_address": address(n), "pci_id": "10de:2330"} for n in range(len(records))]
    units = [{**unit, **(units or {}).get(n, {})} for n, unit in enumerate(alike)]
    printed = lines_of({**record, "device": unit["device"]} for unit, record in zip(units, records))
    output = probing.results(new_spec("cuda", units), units, Outcome(0, printed, ""))
    return blame.weighed(output["problems"], output["devices"], list(of_health), TIMEOUT)


def answers(*records, **options):
    return [(each["code"], each["category"]) for each in weighed(*records, **options)]


def sign(code, card=0):
    return {**problem(code, f"{address(card)}: the kernel logged a fault 0.0 hours ago"), "pci_address": address(card)}


@pytest.mark.parametrize(
    ("record", "code"),
    [
        (SEGFAULT, "device_crashed"),
        (ILLEGAL_ACCESS, "device_crashed"),
        (PAGE_FAULT, "device_crashed"),
        (HANGS, "device_hung"),
        (BAD_ATTENTION, "wrong_result"),
    ],
)
def test_what_software_causes_too_needs_like_cards_that_pass_or_a_sign_of_that_card(record, code):
    unproven, proven = (code, "setup"), (code, "hardware")
    assert answers(record) == [unproven]
    assert answers(record, record) == [unproven] * 2
    assert answers(record, record, PASSES) == [unproven] * 2
    assert answers(record, PASSES) == [proven]
    assert answers(record, record, PASSES, PASSES) == [proven] * 2
    assert answers(record, of_health=[sign("driver_errors")]) == [proven]
    assert answers(record, of_health=[sign("driver_errors", card=1), sign("device_hot"), sign("link_degraded")]) == [unproven]


def test_the_message_says_what_is_known():
    assert "Nothing shows that the card" in weighed(SEGFAULT)[0]["message"]
    assert "points to the image" in weighed(SEGFAULT, SEGFAULT)[0]["message"]
    assert "like cards of this node pass" in weighed(SEGFAULT, PASSES)[0]["message"]
    assert "reports ecc_errors" in weighed(SEGFAULT, of_health=[sign("ecc_errors")])[0]["message"]
    assert ("another image" in weighed(SEGFAULT)[0]["remedy"], "replaced" in weighed(SEGFAULT, PASSES)[0]["remedy"]) == (True, True)


@pytest.mark.parametrize(
    "units", [{1: {"pci_id": "10de:20b0"}}, {1: {"partition": "1g.10gb"}}, {1: {"pci_address": address(0)}}, {0: {"pci_address": None}}]
)
def test_another_model_a_part_of_the_same_card_and_a_cpu_are_no_comparison(units):
    assert answers(SEGFAULT, PASSES, units=units) == [("device_crashed", "setup")]


def test_a_hang_beside_a_card_that_barely_finished_is_a_slow_node():
    assert answers(HANGS, {"seconds": 280}) == [("device_hung", "setup")]
    assert answers(HANGS, {"seconds": 610, "burn_in": {"seconds": 600}}) == [("device_hung", "hardware")]


def test_a_warning_does_not_explain_a_crash_that_sound_cards_have_too():
    assert [each for _code, each in answers(SEGFAULT, SEGFAULT, of_health=[sign("ecc_errors")])] == ["setup", "setup"]
    assert [each for _code, each in answers(SEGFAULT, SEGFAULT, of_health=[sign("reset_needed")])] == ["hardware", "setup"]


@pytest.mark.parametrize(
    ("vendor", "signals", "category"),
    [
        ("nvidia", {"rows_remapped": 600}, "setup"),
        ("nvidia", {"pages_retired": 20}, "setup"),
        ("gaudi", {"dram_uncorrectable_ever": 1}, "setup"),
        ("gaudi", {"dram_uncorrectable_ever": 1, "dram_uncorrectable": 1}, "hardware"),
        ("nvidia", {"dram_uncorrectable": 1}, "hardware"),
    ],
)
def test_errors_from_years_ago_do_not_explain_a_crash(vendor, signals, category):
    card = {"pci_address": address(0), "pci_id": "", "uuid": None, "signals": signals}
    of_health = judge_card(VENDORS[vendor].signs, card, [card], [])
    assert [each["code"] for each in of_health] == ["ecc_errors"]
    assert answers(SEGFAULT, of_health=of_health) == [("device_crashed", category)]


def test_a_kill_from_outside_blames_a_card_only_by_its_drivers_word():
    (found,) = weighed(KILLED, PASSES)
    assert (found["code"], found["category"], "out-of-memory" in found["remedy"]) == ("device_crashed", "setup", True)
    assert answers(KILLED, PASSES, of_health=[sign("device_lost")]) == [("device_crashed", "hardware")]


def test_what_no_card_can_cause_stays_so_although_like_cards_pass():
    assert answers(NO_SYMBOL, PASSES) == [("torch_broken", "image")]
    assert answers(killed(4, "Illegal instruction"), PASSES) == [("wrong_platform", "image")]
    assert answers(raised("CUDA out of memory. Tried to allocate 2 GiB"), PASSES) == [("out_of_memory", "setup")]


def test_a_warning_about_the_image_does_not_excuse_the_one_card_that_crashes():
    assert answers(WARNED, WARNED) == [("arch_unsupported", "image")] * 2
    assert answers(WARNED, PASSES) == [("device_crashed", "hardware")]


def test_the_drivers_word_on_the_card_needs_no_more():
    assert answers(ECC) == [("device_fault", "hardware")]


def test_a_peers_lost_memory_blames_the_card_only_where_it_had_no_peer():
    text = "CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error"
    together = probing.explain(new_spec("cuda"), "The all-reduce", text, "allreduce_failed")
    assert (answers(raised(text)), blame.weighed([together], [], [], TIMEOUT)[0]["category"]) == ([("device_fault", "hardware")], "setup")


def test_pythons_own_dump_does_not_push_out_the_last_words():
    script = "import os, sys\ndef deep(n): return deep(n - 1) if n else os.abort()\nprint('a strange end', file=sys.stderr)\ndeep(30)"
    dump = subprocess.run([sys.executable, "-X", "faulthandler", "-c", script], capture_output=True, text=True, cwd="/", check=False).stderr
    assert dump.count("in deep") > 6
    assert weighed(killed(6, "Aborted", dump))[0]["message"].startswith(f"cuda:0 ({address(0)}): a strange end Fatal Python error: Aborted")


def test_a_device_that_did_not_report_gets_none_of_anothers_record():
    units = [new_unit("cuda:0"), new_unit("cuda:1")]
    outcome = Outcome(137, lines_of([{**ECC, "device": "cuda:0"}]), "")
    silent = probing.results(new_spec("cuda", units), units, outcome)["problems"][1]
    assert (silent["code"], silent["message"]) == ("probe_failed", "The probe's container ended with status 137: it printed nothing")


@pytest.mark.skipif(not CASES.is_dir(), reason="the shared cases are not beside this checkout")
def test_the_shared_cases_get_their_answers():
    for name, code in (("rocblas-no-kernels.txt", "arch_unsupported"), ("cudnn-symbol.txt", "torch_broken")):
        aborted = killed(6, "Aborted", (CASES / name).read_text())
        assert answers(aborted) == answers(aborted, PASSES) == [(code, "image")]
    (busy,) = weighed(raised((CASES / "cuda-busy-or-unavailable.txt").read_text()), PASSES)
    assert (busy["code"], busy["category"]) == ("device_unavailable", "setup")
    assert all(cause in busy["remedy"] for cause in ("compute mode", "licence", "reset"))
    hook = probing.explain(new_spec("cuda"), "Probe", (CASES / "hook-rpc-timeout.txt").read_text(), "probe_failed")
    assert (hook["code"], hook["category"], "nvidia-persistenced" in hook["remedy"]) == ("toolkit_failed", "setup", True)


@pytest.fixture
def ends(one_node, monkeypatch):
    """A dictionary of how the probe ends on a card, by the card's number or by that and the image."""
    endings, run = {}, process.run

    def run_to_that_end(argv, *arguments, **options):
        outcome = run(argv, *arguments, **options)
        if not argv[-2:][0].endswith("probe.py"):
            return outcome
        records = probing.parse(outcome.stdout)
        for record in records:
            card = int(record["device"][-1])
            for key in (card, *((card, word) for word in argv)):
                record.update(endings.get(key, {}))
        return Outcome(0, lines_of(records), "")

    monkeypatch.setattr(process, "run", run_to_that_end)
    return endings


def errors_of(result):
    return [(each["code"], each["category"]) for each in result["problems"] if each["severity"] == "error"]


WAYS = {
    "verify.yml": lambda node: node.verify()[1],
    "own check": lambda node: node.own_check("smoke")[1],
    "image_verify": lambda node: node.module("image_verify", name=node.reference),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("crashing", "categories", "handed_out"), [([0, 1], ["setup", "setup"], {0, 1}), ([1], ["hardware"], {0})])
def test_every_way_of_testing_drains_and_withholds_only_with_evidence(one_node, ends, way, crashing, categories, handed_out):
    ends.update(dict.fromkeys(crashing, SEGFAULT))
    result = WAYS[way](one_node)
    assert (result["status"], errors_of(result)) == ("fail", [("device_crashed", each) for each in categories])
    assert (bool(one_node.drain_reason), one_node.handed_out()) == ("hardware" in categories, handed_out)
    ends.clear()
    assert (errors_of(WAYS[way](one_node)), one_node.drain_reason, one_node.handed_out()) == ([], "", {0, 1})


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("xid", "category"), [(119, "hardware"), (31, "setup")])
def test_the_kernels_log_decides_where_no_like_card_is_free(one_node, ends, way, xid, category):
    one_node.set_cards(busy=[0])
    ends[1] = ILLEGAL_ACCESS
    hardware.kernel_log(one_node.tree, f"NVRM: Xid (PCI:{address(1)[:-2]}): {xid}, pid=1")
    assert (errors_of(WAYS[way](one_node)), bool(one_node.drain_reason)) == ([("device_crashed", category)], category == "hardware")


def test_a_card_that_was_blamed_stays_so_when_it_crashes_again_with_nothing_to_compare(one_node, ends):
    ends[1] = SEGFAULT
    one_node.verify()
    one_node.set_cards(busy=[0])
    for result in (one_node.verify()[1], one_node.own_check("smoke")[1]):
        assert ("device_crashed", "hardware") in errors_of(result)
        assert (bool(one_node.drain_reason), one_node.unhealthy_in_metrics()) == (True, {1})


def test_a_crash_that_is_not_explained_stays_open_until_the_level_that_found_it_passes(one_node, ends):
    ends.update(dict.fromkeys((0, 1), {**SEGFAULT, "matmul_tflops": {}}))
    one_node.own_check("full")
    ends.clear()
    assert (one_node.own_check("smoke")[0], one_node.own_check("full")[0]) == (1, 0)


@pytest.mark.parametrize(
    ("record", "expected", "regressed"),
    [
        (SEGFAULT, ("device_crashed", "image"), ["cuda:1"]),
        (WARNED, ("arch_unsupported", "image"), ["cuda:1"]),
        (ECC, ("device_fault", "hardware"), []),
    ],
)
def test_a_pass_in_the_present_image_excuses_a_card_of_all_but_its_drivers_word(one_node, ends, record, expected, regressed):
    new = pull_app(one_node.module, one_node.world, "newer")["reference"]
    ends[1, new] = record
    result = one_node.module("image_verify", name=new, compare_with=one_node.reference)
    assert (errors_of(result), result["regressed"]) == ([expected], regressed)


def test_an_all_reduce_that_dies_does_not_blame_the_hardware(one_node):
    for output, code in (("Signal 11 (SIGSEGV) received by PID 9", "allreduce_failed"), ("an illegal memory access", "device_crashed")):
        one_node.reset()
        one_node.world.set(allreduce={"error": {"code": "probe_failed", "message": "a rank failed"}, "output": output})
        fails, entry = one_node.verify("full")
        assert (fails, errors_of(entry)[-1], one_node.drain_reason) == (True, (code, "setup"), "")
