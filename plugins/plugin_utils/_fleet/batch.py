"""Finds where the running batch stands in its play."""

from __future__ import annotations

from .._planning.batches import Batch
from .step import FleetAction


def batch_of(action: FleetAction) -> Batch:
    variables = action.variables
    hosts, play = list(variables["ansible_play_batch"]), list(variables["ansible_play_hosts_all"])
    if action.play_keyword("order") == "shuffle":  # Ansible lists the hosts in a new order each time, so any batch may be the last.
        return Batch(hosts, hosts, [])
    alive = set(variables["ansible_play_hosts"])
    return Batch(hosts, play, [host for host in play[play.index(hosts[-1]) + 1 :] if host in alive])
