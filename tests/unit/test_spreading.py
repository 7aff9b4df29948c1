"""How an image spreads over replicas and nodes."""

import collections
import contextlib
import socket
import subprocess
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._node import prefetch
from plugins.module_utils._problems import Failure, problem
from plugins.module_utils._system import process, watchdog
from plugins.plugin_utils._planning import spreading
from plugins.plugin_utils._report.advice import link_warning
from plugins.plugin_utils._settings.groups import RegistrySettings
from plugins.plugin_utils._state.plan import Plan, PlannedImage
from plugins.plugin_utils._state.replica import LACKING, WHOLE, Replica, Visit
from unit import builders


def replicas(count, state=LACKING):
    return [Replica(f"r{number}", RegistrySettings(f"r{number}", 5001, 5002, "/srv", "registry"), state) for number in range(count)]


@given(st.integers(1, 300))
def test_the_rounds_grow_with_the_logarithm_and_no_source_fills_two_at_once(count):
    group, rounds, from_first = replicas(count), 0, 0
    while visits := spreading.next_visits(group, may_fill=True):
        sources = [visit.source for visit in visits.values()]
        assert len(set(sources)) == len(sources)
        assert set(sources) <= {None, *(each.host for each in group if each.state == WHOLE)}
        for each in group:
            each.state = WHOLE if each.host in visits else each.state
        rounds, from_first = rounds + 1, from_first + (None in sources)
    assert {each.state for each in group} == {WHOLE}
    assert from_first <= rounds == count.bit_length()


def test_a_suspect_fills_nobody_and_a_second_try_is_from_the_first_registry():
    suspect, retrying, waiting = replicas(3)
    suspect.state, suspect.is_suspect, retrying.has_failed_to_fill = WHOLE, True, True
    assert spreading.next_visits([suspect, retrying, waiting], may_fill=True) == {"r0": Visit(scrub=True), "r1": Visit(fill=True)}
    assert spreading.next_visits([suspect, retrying, waiting], may_fill=False) == {}


@given(st.integers(1, 200), st.integers(1, 12), st.integers(0, 30))
def test_nodes_are_spread_evenly_and_no_wave_exceeds_a_sources_limit(nodes, count, limit):
    serving = [f"r{number}" for number in range(count)]
    chosen = spreading.choose_replicas({f"n{number}": "" for number in range(nodes)}, serving)
    load = [sum(tried[0] == replica for tried in chosen.values()) for replica in serving]
    assert max(load) - min(load) <= 1
    assert {len(set(tried)) for tried in chosen.values()} == {min(count, 3)}
    waves = spreading.waves({host: tried[0] for host, tried in chosen.items()}, limit)
    assert max(collections.Counter((chosen[host][0], wave) for host, wave in waves.items()).values()) == min(max(load), limit or nodes)


def test_a_wish_counts_while_its_replica_serves_and_a_racks_spares_differ():
    chosen = spreading.choose_replicas({"a": "r1", "b": "r1", "c": "gone", "r3": ""}, ["r1", "r2", "r3"])
    assert chosen == {"a": ["r1", "r2", "r3"], "b": ["r1", "r3", "r2"], "c": ["r2", "r3", "r1"], "r3": ["r3", "r1", "r2"]}
    assert spreading.choose_replicas({"a": "r1"}, []) == {"a": []}


@pytest.mark.parametrize(
    ("nodes", "count", "words"),
    [
        (1000, 0, "1000 nodes are to pull 10.0 TB through one link, which takes 2.2 h at 10 Gbit/s. With 15 hosts"),
        (1000, 4, "through the links of 4 replicas, which takes 34 min"),
        (1000, 15, None),
        (50, 0, None),
    ],
)
def test_a_run_that_its_links_would_limit_says_how_many_replicas_would_help(tree, nodes, count, words):
    facts, image = builders.facts(tree), PlannedImage("app", layers=[{"digest": "sha256:a", "size": 10**10}], local_reference="app")
    fleet = [builders.version_on(f"n{number}", builders.settings(), facts, plan=Plan(image=image)) for number in range(nodes)]
    assert [words in warning for warning in link_warning(fleet, count)] == ([True] if words else [])


def test_damage_is_tried_again_only_where_a_replica_may_have_left_it(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _seconds: None)
    damage = Failure("blob_corrupt", "unexpected commit digest")
    failed = [{"address": "r0:5001", "problem": problem("blob_corrupt", "unexpected commit digest")}]
    download = mock.Mock(side_effect=[damage, damage, None])
    prefetch.past_leftovers(download, failed)
    assert download.call_count == 3
    down = [{"address": "r1:5001", "problem": problem("registry_unreachable", "connection refused")}]
    for earlier, failure, calls in (
        ([], damage, 1),
        (down, damage, 1),
        (failed, Failure("disk_full", "no space"), 1),
        (failed + down, damage, 6),
    ):
        download = mock.Mock(side_effect=failure)
        with pytest.raises(Failure):
            prefetch.past_leftovers(download, earlier)
        assert download.call_count == calls


def test_a_download_from_a_frozen_server_is_ended(monkeypatch):
    monkeypatch.setattr(watchdog, "PAUSE", 0.05)
    monkeypatch.setattr(watchdog, "TIMEOUT", 0.1)
    started = []
    monkeypatch.setattr(watchdog.Host, "children", lambda _host: [child.pid for child in started])  # not pytest's other children
    with contextlib.closing(socket.create_server(("127.0.0.1", 0))) as frozen:
        address = f"127.0.0.1:{frozen.getsockname()[1]}"
        started.append(subprocess.Popen(["/bin/sleep", "60"]))
        with pytest.raises(Failure, match=f"{address} stopped answering"), watchdog.watching(address):
            process.Outcome(started[0].wait(), "", "").require("Pulling", "engine_failed")
