"""What each name of the module means. A name never changes its kind, and a new one never moves the default. All pure."""

from __future__ import annotations

import re
from collections.abc import Collection

from ...module_utils._hub.lookup import line_of, newest
from ...module_utils._hub.records import HubContents, ModuleNames, Release
from ...module_utils._system.numbers import version_of
from . import releases


def _short_names(release: Release) -> list[str]:
    """Return the names that module systems would complete to this release's: 2, 2.13 and 2.13.0 for 2.13.0-conda-1."""
    torch = re.match(r"[0-9.]+(?=-)", release["name"])
    parts = torch[0].split(".") if torch else []
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def kinds_in(hub: HubContents, declared: Collection[str] = ()) -> dict[str, str]:
    """Return the kind of every name that the hub has had. declared are names that no other version's release may take.

    A short name that is not on record has meant the release whose name sorts last.
    """
    kinds = {**{line_of(release): release["kind"] for release in hub["releases"]}, **hub["names"]["kinds"]}
    for release in sorted(hub["releases"], key=lambda each: (version_of(each["name"].partition("-")[0]), each["kind"]), reverse=True):
        for name in _short_names(release):
            if name not in declared:
                kinds.setdefault(name, release["kind"])
    return kinds


def _default(hub: HubContents, wishes: list[str]) -> str | None:
    """Return the first of the admin's wishes that can be loaded, else the present default, else the oldest."""
    latest = newest(releases.offered(hub))
    current = [line for line, release in latest.items() if not release.get("retired")]
    present = hub["names"]["default"]
    return next((name for name in (*wishes, present) if name in current), None) or next(iter([*current, *latest]), None)


def updated(before: HubContents, after: HubContents, wishes: list[str], declared: Collection[str], named: str = "") -> ModuleNames:
    """Return the record for the hub as it will be. named is pytorch_default_version."""
    serials = dict(before["names"]["serials"])
    for release in (*before["releases"], *after["releases"]):
        serials[release["kind"]] = max(serials.get(release["kind"], 0), release["serial"])
    default = _default(after, wishes)
    # Of the releases that bring a short name at the same time, the default's kind gets it.
    of_default: HubContents = {**after, "releases": [release for release in after["releases"] if line_of(release) == default]}
    kinds = {**kinds_in(after, declared), **kinds_in(of_default, declared), **kinds_in(before, declared)}
    was_chosen = default == before["names"]["default"] and before["names"].get("is_admins_choice", False)
    return {**after["names"], "kinds": kinds, "serials": serials, "default": default, "is_admins_choice": was_chosen or default == named}


def short_names(hub: HubContents) -> dict[str, str]:
    """Return short name -> the newest release of its kind that it can mean. One that is retired is the last choice."""
    meanings, lines = {}, newest(hub["releases"])
    in_order = sorted(
        releases.offered(hub), key=lambda each: (not each.get("retired"), version_of(each["name"].partition("-")[0]), each["serial"])
    )
    for release in in_order:
        for name in _short_names(release):
            if hub["names"]["kinds"].get(name) == release["kind"] and name not in lines:
                meanings[name] = release["name"]
    return meanings
