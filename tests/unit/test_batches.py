"""A play with serial does work in proportion to its hosts."""

import pytest

from plugins.plugin_utils._planning.batches import Batch


def batches(count, size):
    hosts = [f"node{number}" for number in range(count)]
    return hosts, [Batch(hosts[start : start + size], hosts, hosts[start + size :]) for start in range(0, count, size)]


def files_read(count, size):
    """History files that all batches read, for their peers and for the report."""
    hosts, play = batches(count, size)
    return sum(len(batch.peers(hosts)) + (count if batch.is_due_to_report else 0) for batch in play)


@pytest.mark.parametrize("size", [1, 7, 10])
def test_ten_times_the_hosts_read_ten_times_the_files(size):
    assert files_read(10_000, size) <= 10.5 * files_read(1_000, size)


@pytest.mark.parametrize(("count", "size", "writes"), [(1000, 10, 10), (1003, 7, 10), (100, 10, 10), (30, 1, 30), (1000, 1000, 1)])
def test_the_last_batch_always_writes_the_report(count, size, writes):
    due = [batch.is_due_to_report for batch in batches(count, size)[1]]
    assert (sum(due), due[-1]) == (writes, True)


def test_a_batch_after_which_every_host_has_failed_is_the_last():
    hosts, play = batches(1000, 10)
    assert (play[3].is_due_to_report, Batch(play[3].hosts, hosts, []).is_due_to_report) == (False, True)


def test_peers_are_the_neighbours_in_a_large_play_and_everybody_otherwise():
    hosts, play = batches(1000, 10)
    assert play[50].peers(hosts) == hosts[450:560]
    assert Batch(hosts[:1], hosts[:1], []).peers(hosts) == hosts  # as with --limit
