"""The all-reduce, the training across cards and the copies between them, through torchrun and torch's own process group for NCCL."""

import contextlib
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab.cuda_nodes import CURRENT, OLD, Card, Node, processes_in

from plugins.module_utils._node import allreduce, links
from plugins.module_utils._system.host import Host

H100, T4 = Card(), Card("Tesla T4", "7.5")
TIMEOUT = 150


@pytest.fixture(autouse=True)
def place(monkeypatch):
    """Without a container, tests that run at once need ports of their own. The roll call takes the next one."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first, contextlib.suppress(OSError):
            port = first.getsockname()[1]
            socket.create_server(("127.0.0.1", port + 1)).close()
            break
    monkeypatch.setitem(allreduce.LOCAL_PLACE, "port", port)


def within(node, timeout=TIMEOUT):
    return allreduce._reduce_within(node, node.units, timeout)


def across(*nodes):
    def take_part(number, node):
        place = {**allreduce.LOCAL_PLACE, "nodes": len(nodes), "node_rank": number}
        return allreduce._run(node, node.units, len(node.units), TIMEOUT, place)

    with ThreadPoolExecutor(len(nodes)) as pool:
        return list(pool.map(take_part, range(len(nodes)), nodes))


def only_problem(result):
    (problem,) = result["problems"]
    assert result["allreduce"] is None
    return problem


def test_unlike_cards_reduce_train_and_copy_together(version, fabric):
    node = Node(version, [H100, Card(fault="no-peers"), T4], fabric)
    result = allreduce.within_node(node, node.units, TIMEOUT, Host(str(fabric)))
    assert result["problems"] == []
    reduced, copies = result["allreduce"], result["links"]
    assert (reduced["ranks"], reduced["library"], reduced["transport"]) == (3, "nccl", "p2p")
    assert reduced["training"]["number_format"] == "float16"  # The T4 has no bfloat16.
    assert [[bool(rate) for rate in row] for row in copies["gbps"]] == [[False, True, True], [True, False, True], [True, True, False]]
    assert [copies["paths"][path]["peer_access"] for path in copies["path"][0][1:]] == [False, True]


def test_nodes_with_unequal_numbers_of_cards_reduce_together(version, fabric):
    """Ranks 1 and 2 have their node's cards 0 and 1. A barrier() that guesses from the rank takes 1 and 0, and all hang."""
    results = across(Node(version, [H100], fabric, "node1"), Node(version, [H100, H100], fabric, "node2"))
    assert [each["problems"] for each in results] == [[], []]
    assert [(each["allreduce"]["ranks"], each["allreduce"]["transport"]) for each in results] == [(3, "tcp"), (3, "p2p+tcp")]


def test_a_wrong_sum_names_its_card(fabric):
    problem = only_problem(within(Node(OLD, [H100, Card(fault="sum")], fabric)))
    assert (problem["code"], problem["category"]) == ("wrong_result", "hardware")
    assert problem["message"].endswith("a wrong sum on rank 1 (cuda:1)")


def test_wrong_gradients_name_their_card(fabric):
    problem = only_problem(within(Node(CURRENT, [H100, Card(fault="wrong-gelu_backward"), H100], fabric)))
    assert problem["code"] == "wrong_result"
    assert "the gradients of rank 1 (cuda:1) differ" in problem["message"]


def test_wrong_copies_name_their_cards(fabric):
    node = Node(CURRENT, [H100, Card(fault="wrong-copy_"), H100], fabric)
    copies, problems = links.between_cards(node, node.units, TIMEOUT, Host(str(fabric)))
    assert [each["code"] for each in problems] == ["wrong_result"]
    assert copies["broken"] == [[0, 1], [2, 1]]


def test_a_rank_whose_card_is_gone_says_so(version, fabric):
    node = Node(version, [H100, H100], fabric)
    node.units[1]["selector"] = "GPU-00000000-0000-0000-0000-000000000000"
    problem = only_problem(within(node))
    assert problem["code"] == "device_not_visible"
    assert "invalid device ordinal" in problem["message"]


def test_two_ranks_on_one_card_fail_in_nccls_words(fabric):
    """As when an inventory has one machine under two names."""
    for result in across(Node(OLD, [H100], fabric), Node(OLD, [H100], fabric)):
        problem = only_problem(result)
        assert problem["category"] != "hardware"
        assert "Duplicate GPU detected" in problem["message"]


def test_ranks_that_hang_are_ended_with_the_test(fabric):
    node = Node(OLD, [H100, Card(fault="hang")], fabric)
    for timeout in (20, 60, 180):  # On a busy machine, the time may be up before the ranks meet.
        assert f"no end after {timeout} s" in only_problem(within(node, timeout))["message"]
        if any(fabric.iterdir()):
            break
    assert any(fabric.iterdir())
    deadline = time.monotonic() + 10
    while processes_in(fabric) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert processes_in(fabric) == []
