"""Finds which versions the cluster had and which its settings ask for, and has the pins handed on."""

from __future__ import annotations

from collections import Counter

from ...module_utils._node.state import UNNAMED
from ...module_utils._types import Lineup, Lock
from .._planning import lineup
from .._state import history, lock_file
from .._state.run import Run, Wish
from .play import Play


def _lineup_before(run: Run, lock: Lock) -> Lineup:
    """Return the lock file's lineup. Release 1.1.0 kept none, so that one's is worked out from the nodes and their histories."""
    if "lineup" in lock or not lock["versions"]:
        return lock.get("lineup") or lineup.of_one_version()
    in_use: list[str] = []
    defaults: list[str] = []
    is_whole = bool(run.roster.members)
    for name in run.roster.members:
        host, remembered = run.nodes.get(name), run.state.history(name)
        if host and host.active:
            in_use += host.offered
            defaults.append(host.default)
        elif remembered["report"]:
            in_use += history.offered(remembered)["versions"]
            defaults.append(remembered["report"].get("version", UNNAMED))
        else:
            is_whole = False
    pinned = [name for name in (*lock["versions"], UNNAMED) if lock_file.pins_of(lock, name)]
    if not is_whole:  # An unknown node may have any that the settings name. Where no node is known, any may be its default.
        in_use += [name for name in pinned if name in run.roster.wishes or not defaults]
        defaults = defaults or [name for name in pinned if name not in run.roster.wishes or run.roster.wishes[name].is_default]
    return {"in_use": list(dict.fromkeys(in_use)), "defaults": list(dict.fromkeys(defaults)), "renamed": {}}


def _wishes_elsewhere(play: Play, run: Run) -> dict[str, Wish]:
    """Return the names that the nodes outside the run have in their settings.

    Only the inventory can be asked. If it says the same of a node as of the run's first host, the play's variables apply to both.
    """

    def in_inventory(host: str) -> tuple[list[str], str]:
        names, default = (play.host_variable(host, f"pytorch_{setting}") for setting in ("versions", "default_version"))
        return [str(name) for name in names or ()], str(default or UNNAMED)

    found: dict[str, Wish] = {}
    first, in_play = in_inventory(play.host), play.settings
    for host in [host for host in run.roster.members if host not in run.roster.hosts]:
        own = in_inventory(host)
        names, default = (in_play.value("versions"), in_play.value("default_version")) if own == first else own
        for name in (*names, default):
            found.setdefault(name, Wish()).is_default |= name == default
    return found


def _may_differ(run: Run, before: Lineup) -> bool:
    """Say whether the run's hosts show a change, so that it is worth reading the variables of all the others."""
    is_new = any(
        name not in before["in_use"] or (wish.is_default and name not in before["defaults"]) for name, wish in run.roster.wishes.items()
    )
    has_old = any(host.undeclared or (host.active and host.default != host.declared_default) for host in run.nodes.values())
    return is_new or has_old or set(run.roster.members) <= set(run.roster.hosts)


def settled(play: Play, run: Run, lock: Lock) -> Lock:
    """Return the lock with the settings' versions, each starting from the pins of the one that it takes over from."""
    before = _lineup_before(run, lock)
    if not _may_differ(run, before):
        return lock
    elsewhere, wishes = _wishes_elsewhere(play, run), run.roster.wishes
    if elsewhere and not set(run.roster.hosts) & set(run.roster.members):  # The host that fills a registry may not see the nodes' settings.
        wishes = {name: wish for name, wish in wishes.items() if name != UNNAMED or UNNAMED in elsewhere}
    moves = Counter((lock_file.present_name(lock, host.default), host.declared_default) for host in run.nodes.values() if host.active)
    next_default: dict[str, str] = {}
    for (old, new), _count in moves.most_common():
        next_default.setdefault(old, new)
    return lock_file.revised(lineup.settled(lock, before, wishes, elsewhere, next_default))
