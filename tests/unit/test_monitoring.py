"""Draining, the memory of checks, the metrics, and the alert rules under the real promtool."""

import json
import re
import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from lab import monitoring
from lab.cache import CHECKOUT

from plugins.module_utils._health import checks
from plugins.module_utils._health.findings import in_order
from plugins.module_utils._monitoring import acting, metrics
from plugins.module_utils._monitoring.settings import CheckSettings, to_store
from plugins.module_utils._node import check_memory, drain_reasons, open_findings
from plugins.module_utils._node import slurm as slurm_facts
from plugins.module_utils._problems import problem
from unit import builders
from unit.builders import codes, finding, settings

REBOOTED = CHECKOUT.parent / "shared/cases/open/slurm-reboot-issued.scontrol"
CARD = "0000:2a:00.0"
RESET = finding("reset_needed", "health", address=CARD)
WRONG = finding("wrong_result", "full", device="cuda:1", address=CARD)
HEALTH, SMOKE, FULL = ["health"], ["health", "smoke"], ["health", "smoke", "full"]
OUR_RESET = f"torchyard: reset_needed {CARD}; until these pass: health"
OUR_WRONG = f"torchyard: wrong_result {CARD}; until these pass: full"
OUR_BOTH = f"torchyard: wrong_result {CARD}, reset_needed {CARD}; until these pass: health, full"
DEVICE = {"device": "cuda:1", "pci_address": CARD, "uuid": "GPU-1", "model": "H100", "status": "pass", "matmul_tflops": {}}


def check(tests, *found, devices=(DEVICE,)):
    return builders.check(tests, *found, devices=devices)


def shown(state, reason=None, version="24.11.5"):
    lines = ["NodeName=n1 Arch=x86_64", f"NodeHostName=n1 Version={version}", f"State={state} ThreadsPerCore=1"]
    if reason:
        first, *more = reason.split("\n")
        lines += [f"Reason={first} [root@2026-12-29T10:00:00]", *(7 * " " + line for line in more)]
    return "\n   ".join([*lines, "Comment=rack 4"]) + "\n"


@pytest.fixture
def slurm(world, tree):
    """Applies a check to a node in this state, which has no findings on record. Returns what was done, and the words of each update."""

    def apply(state, reason, one_check, others=("none",) * 19, dry_run=False, version="24.11.5", text=None):
        tree.write("shown", text or shown(state, reason, version))
        log = tree.write("updates")
        script = f'case $1 in update) printf "%s\\n" "$@" >>{log};; --details) /bin/cat {tree.root}/shown;; *) echo n1;; esac'
        tree.write("bin/scontrol", f"#!/bin/sh\n{script}\n", 0o755)
        # A node is listed once for each of its partitions.
        tree.tool("sinfo", "*", 2 * "".join(f"n{number} {text}\n" for number, text in enumerate([reason or "none", *others], 1)))
        open_findings.remove(check=False)
        return acting.act(one_check, CheckSettings(drain=True), dry_run), log.read_text().splitlines()[1:]

    return apply


@pytest.mark.parametrize(
    ("state", "reason", "one_check", "update"),
    [
        ("IDLE", None, check(HEALTH), []),
        ("MIXED", None, check(HEALTH, RESET), ["State=DRAIN", f"Reason={OUR_RESET}"]),
        ("IDLE+DRAIN", OUR_RESET, check(HEALTH, RESET), []),
        ("IDLE+DRAIN", OUR_RESET, check(HEALTH), ["State=RESUME"]),
        ("DOWN+DRAIN", OUR_RESET, check(HEALTH), []),
        ("IDLE+DRAIN", f"{OUR_RESET} : reboot issued", check(HEALTH), ["State=RESUME"]),
        ("IDLE+DRAIN", f"{OUR_RESET} : Not responding : reboot issued : reboot complete", check(HEALTH), ["State=RESUME"]),
        ("IDLE+DRAIN", f"{OUR_WRONG} : reboot issued", check(HEALTH), []),
        ("IDLE+DRAIN+REBOOT_REQUESTED", OUR_RESET, check(HEALTH), []),  # RESUME would call the reboot off.
        ("IDLE+DRAIN", f"{OUR_RESET} : reboot issued : reboot timed out", check(HEALTH), ["State=RESUME"]),
        ("IDLE+DRAIN+MAINTENANCE+RESERVED", f"{OUR_RESET} : ResumeTimeout reached", check(HEALTH), ["State=RESUME"]),
        ("DOWN+DRAIN+REBOOT_ISSUED", f"{OUR_RESET} : reboot issued", check(HEALTH), []),
        ("REBOOT+DRAIN", f"{OUR_RESET} : reboot issued", check(HEALTH), []),  # as Slurm 20.11 shows a reboot
        ("MIXED@+DRAIN", OUR_RESET, check(HEALTH), []),
        ("MIXED+DRAIN+POWER_DOWN", OUR_RESET, check(HEALTH), []),
        ("IDLE+DRAIN+POWERING_DOWN", OUR_RESET, check(HEALTH), []),
        ("IDLE+DRAIN+INVALID_REG", OUR_RESET, check(HEALTH), []),
        ("DOWN+POWERED_DOWN", f"{OUR_RESET} : ResumeTimeout reached", check(HEALTH), []),
        ("IDLE+DRAIN", "new fans : reboot issued", check(FULL), []),
        ("IDLE+DRAIN", "reboot issued", check(FULL), []),
        ("IDLE+DRAIN", "Reboot ASAP : reboot issued", check(FULL), []),
        ("IDLE+DRAIN", f"{OUR_RESET} : keep for the vendor : reboot issued", check(FULL), []),
        ("IDLE+DRAIN", f"{OUR_RESET} : reboot issued : keep for the vendor", check(FULL), []),
        ("IDLE+DRAIN", f"{OUR_RESET}\nkeep for the vendor", check(FULL), []),
        ("IDLE+DRAIN", f"{OUR_RESET} : keep for the vendor", check(FULL), []),
        ("IDLE+DRAIN", "new fans", check(FULL), []),
        ("IDLE+DRAIN", "new fans", check(HEALTH, RESET), []),
        ("DOWN*", "Not responding", check(HEALTH, RESET), []),
        ("IDLE+DRAIN", "torchyard: reset_needed; ticket 12", check(FULL), []),
        # A shallow check never clears what a deeper one found, nor makes the reason forget it.
        ("IDLE+DRAIN", OUR_WRONG, check(SMOKE), []),
        ("IDLE+DRAIN", OUR_WRONG, check(SMOKE, RESET), ["State=DRAIN", f"Reason={OUR_BOTH}"]),
        ("IDLE+DRAIN", f"{OUR_RESET}, full", check(HEALTH), []),
        ("IDLE+DRAIN", OUR_WRONG, check(FULL), ["State=RESUME"]),
        ("IDLE+DRAIN", OUR_RESET, check(FULL, WRONG), ["State=DRAIN", f"Reason={OUR_WRONG}"]),
    ],
)
def test_we_drain_for_hardware_and_resume_only_our_own(slurm, state, reason, one_check, update):
    drain, words = slurm(state, reason, one_check)
    assert (words, bool(drain["action"]), drain["problems"]) == (["NodeName=n1", *update] if update else [], bool(update), [])
    would, words = slurm(state, reason, one_check, dry_run=True)
    assert (would["action"], would["drain_reason"], words, open_findings.path().exists()) == (
        drain["action"],
        drain["drain_reason"],
        [],
        False,
    )


@pytest.mark.parametrize(
    ("version", "state", "is_written_again"),
    [
        ("21.08.5", "IDLE+DRAIN", True),
        ("22.05.8", "IDLE+DRAIN", True),
        ("22.05.8", "DOWN+DRAIN+REBOOT_ISSUED", False),
        ("20.11.9", "IDLE+DRAIN", False),
        ("23.02.7", "IDLE+DRAIN", False),
    ],
)
def test_a_reason_that_a_second_reboot_would_wipe_is_written_again(slurm, version, state, is_written_again):
    _drain, words = slurm(state, f"{OUR_RESET} : reboot issued", check(HEALTH, RESET), version=version)
    assert words == (["NodeName=n1", "State=DRAIN", f"Reason={OUR_RESET}"] if is_written_again else [])
    assert slurm(state, OUR_RESET, check(HEALTH, RESET), version=version)[1] == []


@pytest.mark.skipif(not REBOOTED.exists(), reason="the shared cases are not beside this checkout")
def test_the_reported_node_is_resumed_after_its_reboot(slurm):
    assert slurm(None, None, check(HEALTH), text=REBOOTED.read_text())[1] == ["NodeName=gpu01", "State=RESUME"]


def test_drains_to_which_slurm_has_added_count_towards_the_limit(slurm):
    others = [f"{OUR_RESET} : reboot issued", f"{OUR_WRONG} : Not responding", *["none"] * 17]
    assert codes(slurm("IDLE", None, check(HEALTH, RESET), others)[0]["problems"]) == ["drain_limited"]


@pytest.mark.parametrize(
    "found",
    [
        problem("torch_broken", ""),
        problem("engine_stopped", ""),
        problem("ecc_errors", ""),
        problem("allreduce_failed", ""),
        {**problem("wrong_result", ""), "category": "image"},
    ],
)
def test_images_setups_and_warnings_never_drain(slurm, found):
    assert slurm("IDLE", None, check(FULL, checks.finding(found, ["full"], "")))[1] == []


@pytest.mark.parametrize(("others", "drains"), [([OUR_RESET, *["admin"] * 18], True), ([OUR_RESET] * 2 + ["none"] * 17, False), ([], True)])
def test_at_most_a_share_of_the_cluster_is_drained_but_one_node_always(slurm, others, drains):
    drain, words = slurm("IDLE", None, check(HEALTH, RESET), others)
    assert (bool(words), codes(drain["problems"])) == (drains, [] if drains else ["drain_limited"])


def test_a_node_without_slurm_warns_only_if_it_is_sick(world):
    acted = [acting.act(each, CheckSettings(drain=True)) for each in (check(HEALTH), check(HEALTH, RESET))]
    assert [codes(each["problems"]) for each in acted] == [[], ["drain_failed"]]


@given(
    st.lists(
        st.builds(
            finding,
            st.sampled_from(["wrong_result", "reset_needed"]),
            st.sampled_from(["health", "smoke", "full", "burn-in", "network"]),
            address=st.sampled_from([None, CARD, "0000:3a:00.0", "00010000:4a:00.0"]),
        ),
        min_size=1,
        max_size=5,
    )
)
def test_a_reason_stands_for_all_the_cards_and_tests_of_its_findings(found):
    reason = drain_reasons.reason_for(found)
    recalled = drain_reasons.findings_in(reason)
    assert drain_reasons.is_ours(reason)
    for each in found:
        covering = [other for other in recalled if other["pci_address"] in (None, each["pci_address"]) and other["drains"]]
        assert any(in_order([*other["tests"], *each["tests"]]) == other["tests"] for other in covering)


@given(st.from_regex(r"[ -~]{0,30}[!-~]", fullmatch=True), st.sampled_from(["IDLE+DRAIN", "DOWN*", "MIXED+DRAIN+NOT_RESPONDING"]))
def test_any_reason_is_read_back(reason, state):
    node = slurm_facts.parse_node(shown(state, reason))
    assert (node.name, node.reason, "+".join(node.states)) == ("n1", reason, state.rstrip("*"))


def test_a_node_keeps_only_the_settings_that_differ_from_the_roles_defaults():
    assert to_store(settings()) == {}
    stored = to_store(settings(drain=True, ignore_devices=["2a:00.0"], shm_size="1g"))
    assert CheckSettings.of({"settings": {**stored, "of_a_later_release": 1}}) == CheckSettings(drain=True, ignore_devices=[CARD])


@pytest.fixture(scope="module")
def promtool():
    """Its scope has it fetched before the world fixture takes this machine's programs off PATH."""
    program = monitoring.promtool()

    def run(*arguments, **options):
        done = subprocess.run([program, *arguments], capture_output=True, text=True, check=False, timeout=120, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def samples(file):
    return dict(line.rsplit(" ", 1) for line in file.read_text().splitlines() if not line.startswith("#"))


def test_the_metrics_keep_what_a_shallow_check_cannot_see(world, tree, promtool):
    file = tree.root / "metrics/torchyard.prom"
    ask = CheckSettings(metrics_dir=str(file.parent))
    measured = {**DEVICE, "matmul_tflops": {"float32": 51.5}, "memory_gbps": 2900.0, "host_to_device_gbps": 50.0}
    assert (acting.act(check(FULL, WRONG), ask, dry_run=True)["changed"], file.exists()) == (True, False)
    assert acting.act(check(FULL, WRONG, RESET, devices=[measured]), ask)["changed"]
    promtool("check", "metrics", input=file.read_text())

    assert [acting.act(check(HEALTH), ask)["changed"] for _twice in range(2)] == [True, False]  # reset_needed has ended.
    now = samples(file)
    assert [re.search('code="(\\w+)"', name)[1] for name in now if name.startswith("torchyard_problem")] == ["wrong_result"]
    assert (now["torchyard_healthy"], now[f'torchyard_device_healthy{{pci_address="{CARD}",model="H100",serial=""}}']) == ("0", "0")
    assert float(now[f'torchyard_device_matmul_flops{{device="cuda:1",pci_address="{CARD}",format="float32"}}']) == 51.5e12

    acting.act(check(FULL), ask)
    assert samples(file)["torchyard_healthy"] == "1"
    assert ([path.name for path in file.parent.iterdir()], file.stat().st_mode & 0o777) == (["torchyard.prom"], 0o644)


def test_the_metrics_move_with_their_folder_and_go_with_an_uninstall(world, tree, run):
    for folder in ("old", "new"):
        acting.act(check(HEALTH, WRONG), CheckSettings(metrics_dir=f"{tree.root}/{folder}"))
    assert [path.parent.name for path in tree.root.rglob("*.prom")] == ["new"]
    assert not run("_node_cleanup", everything=False)["changed"]
    assert f"{tree.root}/new/torchyard.prom" in run("_node_cleanup", everything=True)["removed"]
    assert (list(tree.root.rglob("*.prom")), check_memory.path().parent.exists()) == ([], False)


def test_a_damaged_memory_starts_again_and_a_bad_folder_is_a_warning(world, tree):
    tree.write(str(check_memory.path().relative_to(tree.root)), '{"format": 2, "findi')
    assert acting.act(check(HEALTH), CheckSettings(metrics_dir=f"{tree.root}/metrics"))["problems"] == []
    assert codes(acting.act(check(HEALTH), CheckSettings(metrics_dir=f"{tree.write('a-file')}/metrics"))["problems"]) == ["metrics_failed"]


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]) | st.sampled_from('\n"\\'), max_size=12))
def test_a_cards_name_stays_text_in_the_metrics(model):
    memory = {"remarks": {}, "drained": False, "tested_at": {}, "devices": [{**DEVICE, "model": model}] * 2, "measured": []}
    (line,) = [line for line in metrics.render(memory, []).split("\n") if line.startswith("torchyard_device_healthy")]
    assert json.loads(re.fullmatch(r'.*,model=(".*"),serial=""} 1', line, re.DOTALL)[1]) == model


def test_promtool_fires_each_rule_on_our_own_metrics_and_none_on_a_healthy_node(tmp_path, promtool):
    def series(instance, *found, checked_at=7000):
        memory = {"remarks": {"run": list(found)}, "drained": False, "tested_at": {"health": checked_at}}
        (tmp_path / "node.prom").write_text(metrics.render({**memory, "devices": [DEVICE], "measured": []}, []))
        for name, value in samples(tmp_path / "node.prom").items():
            labelled = name.replace("{", f'{{instance="{instance}",', 1) if "{" in name else f'{name}{{instance="{instance}"}}'
            yield {"series": labelled, "values": f"{value}+0x120"}

    def alert(name, instance, severity, summary, **labels):
        expected = {"exp_labels": {"instance": instance, **labels, "severity": severity}, "exp_annotations": {"summary": summary}}
        return {"eval_time": "2h", "alertname": f"Torchyard{name}", "exp_alerts": [expected]}

    hardware = {"category": "hardware", "pci_address": CARD}
    alerts = [
        alert("HardwareFailed", "sick", "critical", f"sick has reset_needed {CARD}", code="reset_needed", **hardware),
        alert("HardwareWarning", "hot", "warning", f"hot has device_hot {CARD}", code="device_hot", **hardware),
        alert("SickNodeGetsJobs", "sick", "critical", "sick is sick, and could not be drained (drain_limited)",
              code="drain_limited", category="setup"),
        alert("PyTorchBroken", "bad", "warning", "bad has torch_broken, which blames its image", code="torch_broken", category="image"),
        alert("NotChecked", "quiet", "warning", "quiet has not been checked for over an hour", test="health"),
    ]  # fmt: skip
    inputs = [
        *series("well"),
        *series("sick", RESET, problem("drain_limited", "")),
        *series("hot", finding("device_hot", address=CARD), problem("drain_failed", "")),
        *series("bad", problem("torch_broken", "")),
        *series("quiet", checked_at=60),
    ]
    rules = CHECKOUT / "docs/monitoring/alerts.yml"
    assert [rule["alert"] for rule in yaml.safe_load(rules.read_text())["groups"][0]["rules"]] == [each["alertname"] for each in alerts]
    (tmp_path / "test.yml").write_text(
        yaml.safe_dump({"rule_files": [str(rules)], "tests": [{"interval": "1m", "input_series": inputs, "alert_rule_test": alerts}]})
    )
    promtool("test", "rules", tmp_path / "test.yml")
