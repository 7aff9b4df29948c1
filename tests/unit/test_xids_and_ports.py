"""NVIDIA's Xids, and the ports between Gaudi cards. In each, the second card is the odd one. The answers are model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import hardware
from lab.hardware import address

from plugins.module_utils._health.judging import signs_in_log
from plugins.module_utils._system.kernel_log import Line
from plugins.module_utils._vendors import gaudi_ports, nvidia_xids
from unit.builders import accelerator, codes
from unit.test_health import CARD, assert_clean, assert_only_the_second_card_has

EXTERNAL = (8, 22, 23)
INTERNAL = [port for port in range(24) if port not in EXTERNAL]


def xid(number, text="pid=9, name=python, Ch 00000008"):
    return f"NVRM: Xid (PCI:{CARD}): {number}, {text}"


def recovery(before, after):
    return xid(154, f"GPU recovery action changed from 0x0 ({before}) to 0x1 ({after})")


def test_each_xid_of_the_catalog_has_one_action():
    assert sorted(number for action in nvidia_xids.ACTIONS for number in nvidia_xids.xids_of(action)) == list(range(1, 162))


@pytest.mark.parametrize("action", nvidia_xids.ACTIONS)
def test_the_action_decides_whether_an_xid_is_a_sign(action):
    is_harmless = action in ("IGNORE", "RESTART_APP", "WORKFLOW_XID_45")
    for number in nvidia_xids.xids_of(action):
        line = recovery("None", "Drain P2P") if number == 154 else xid(number, "SAW_MVB Fatal XC0 i0 Link 03")
        named = [f"Xid {number} (" in sign.words for sign in signs_in_log(nvidia_xids.RULES, [Line(1, 1, line)])]
        assert named == ([] if is_harmless and number not in (63, 92, 94) else [True]), number


@pytest.mark.parametrize(
    ("line", "code", "remedy"),
    [
        (xid(109, "pid=9, name=python, errorString CTX SWITCH TIMEOUT"), "driver_errors", "Reset"),
        (xid(54), "driver_errors", "power cables"),
        (xid(61), "driver_errors", "nvidia-bug-report.sh"),
        (xid(136), "link_degraded", "Reseat"),
        (xid(172), "ecc_errors", "Reset"),
        (recovery("None", "Node Reboot Required"), "driver_errors", "Reset"),
    ],
)
def test_an_xid_names_its_card_and_what_to_do(tree, line, code, remedy):
    hardware.nvidia(tree)
    hardware.kernel_log(tree, line)
    assert remedy in assert_only_the_second_card_has(tree, code)["remedy"]


@pytest.mark.parametrize(
    "lines",
    [
        [recovery("None", "Drain P2P"), recovery("Drain P2P", "None")],
        [xid(145, "RLW_SRC_TRACK Nonfatal XC1 i0 Link 12")],
        [xid(number) for number in (8, 69, 121, 162, 174, 176, 620)],
        [xid(31, "pid=9, name=a): 62, Ch 1")],
    ],
)
def test_xids_that_are_no_sign(tree, lines):
    hardware.nvidia(tree)
    hardware.kernel_log(tree, *lines)
    assert_clean(tree)


def test_each_xid_is_named_once_and_stays_in_the_evidence_under_a_flood(tree):
    hardware.nvidia(tree)
    hardware.kernel_log(tree, xid(109), xid(109), xid(158), *[xid(45)] * 100)
    message = assert_only_the_second_card_has(tree, "driver_errors")["message"]
    log = accelerator(tree)["devices"][1]["log"]
    assert (message.count("Xid 109"), message.count("Xid 158"), len(log)) == (1, 1, 12)
    assert [line.partition("] ")[2] for line in log[:3]] == [xid(109), xid(158), xid(45)]


def links(down):
    return "".join(f"port {port:2}:\t{'DOWN' if port in down else 'UP'}\n" for port in range(24))


def cable(tree, index, down=(), external=EXTERNAL):
    kinds = "".join(f"port {port}: {'external' if port in external else 'internal'}\n" for port in range(24))
    tree.tool("hl-smi", f"-i {address(index)} -n ports", kinds)
    tree.tool("hl-smi", f"-i {address(index)} -n link", links({*down, *external}))


def drops(ports, times):
    return [f"habanalabs {address(1)}: Card 1 Port {port}: link {state}" for state in ("down", "up") for port in ports] * times


@pytest.mark.parametrize(
    ("down", "named"),
    [
        ([[], [], []], {}),
        ([[], [4], []], {1: "port 4 is down"}),
        ([[9], [9], [9]], dict.fromkeys(range(3), "port 9 is down")),
        ([[0, 1, 2], [3, 4, 5], [0, 1, 2]], {}),  # They lead to a card that this machine lacks.
        ([[0, 1, 2], INTERNAL, [3, 4, 5]], {1: "21 is down"}),  # Its peers are not to blame.
        ([INTERNAL] * 3, {}),  # Cards that no board joins.
    ],
)
def test_internal_ports_that_are_down(tree, down, named):
    hardware.gaudi(tree, count=3)
    for index, ports in enumerate(down):
        cable(tree, index, ports)
    problems = accelerator(tree)["problems"]
    assert [(each["code"], each["pci_address"]) for each in problems] == [("link_degraded", address(index)) for index in named]
    assert all(each["message"].endswith(words) for each, words in zip(problems, named.values()))


def test_gaudi_3_says_which_of_its_ports_are_external(tree):
    hardware.gaudi(tree)
    for index in (0, 1):
        tree.pci(address(index), "1da3", "1060", "1200", "habanalabs")
    cable(tree, 0, external=(17, 20, 21))
    cable(tree, 1, down=[8], external=(2, 3, 5))
    assert assert_only_the_second_card_has(tree, "link_degraded")["message"].endswith("port 8 is down")


def test_a_lost_card_does_not_accuse_its_peers(tree):
    hardware.gaudi(tree)
    tree.write("/sys/class/accel/accel1/device/status", "Malfunction")
    cable(tree, 0, [0, 1, 2])
    assert codes(accelerator(tree)["problems"]) == ["device_lost"]


def test_a_port_that_flaps_though_it_is_up_now(tree):
    hardware.gaudi(tree)
    cable(tree, 1)
    lines = drops(INTERNAL, 10) + drops([14], 6)
    hardware.kernel_log(tree, *lines)
    assert assert_only_the_second_card_has(tree, "link_degraded")["message"].endswith("port 14 keeps going down")
    hardware.kernel_log(tree, *lines, age=25 * 3600)
    assert_clean(tree)


@pytest.mark.parametrize(
    "lines",
    [
        drops([9], 5),
        drops(INTERNAL, 40),
        drops(EXTERNAL, 40),
        [f"habanalabs {address(0)}: Going to reset device", *drops([0, 1, 2], 1)] * 10,
        [*drops([9], 40), "habanalabs: loading driver, version: 1.19.0"],
    ],
)
def test_link_changes_that_are_no_sign(tree, lines):
    hardware.gaudi(tree)
    hardware.kernel_log(tree, *lines)
    assert_clean(tree)


def test_drops_that_are_hours_apart_are_no_flapping():
    lines = [Line(1, hours * 3600, drops([9], 1)[0]) for hours in range(20)]
    assert gaudi_ports.flapping({"arch": "gaudi2"}, lines, lines) == {}


@given(st.sets(st.integers(0, 23)), st.text(st.characters(exclude_characters="pP")))
def test_any_states_of_the_ports_are_read_back(down, noise):
    assert gaudi_ports.parse_ports(f"{noise}\n{links(down)}") == {port: "down" if port in down else "up" for port in range(24)}
