"""Answers the planner from the lock file, and asks the registries only for what that lacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ..module_utils._problems import Failure
from ..module_utils._records import Record
from ..module_utils._reference import parse_reference
from . import _endpoints, _inventory, _lock
from ._context import Context

T = TypeVar("T")


class Resolver:
    def __init__(self, context: Context, locked: Record, update: list[str]) -> None:
        self.context = context
        self.entries = dict(locked)
        self.changed = False
        self._update = update
        self._refreshed: set[str] = set()
        self._failed: Record = {}
        self._wanted: Record = {}
        self._asked: set[tuple[str, str]] = set()

    def lookup(self, name: str, platform: str, vendor: str) -> Record | None:
        if name in self._failed:
            raise Failure.of(self._failed[name])
        entry: Record | None = self.entries.get(name)
        stale = entry is None or (vendor in self._update and name not in self._refreshed)
        if entry and not stale and "layers" in entry["platforms"].get(platform, {"layers": None}):
            return entry
        if (name, platform) not in self._asked:
            reference = parse_reference(name)
            wanted = self._wanted.setdefault(name, {"name": name, "platforms": [], "version": entry and entry["digest"]})
            if stale:
                wanted["version"] = reference.digest or reference.tag
            if platform not in wanted["platforms"]:
                wanted["platforms"].append(platform)
        return None

    def _fetch(self) -> None:
        wanted, self._wanted = self._wanted, {}
        self._asked.update((name, platform) for name, image in wanted.items() for platform in image["platforms"])
        try:
            images = [{**image, "sources": _endpoints.sources(self.context, parse_reference(name))} for name, image in wanted.items()]
            answer = self.context.execute("_resolve", images=images, retries=self.context.settings["retries"])
        except Failure as failure:
            self._failed.update(dict.fromkeys(wanted, on_mirror_host(self.context, failure.problem)))
            return
        self.changed |= answer["changed"]
        self._failed.update(answer["problems"])
        for name, entry in answer["images"].items():
            self.entries[name] = _lock.merged(self.entries.get(name), entry)
            self._refreshed.add(name)

    def settle(self, plan: Callable[[], T]) -> T:
        """Plan, fetch what the plan lacked, and plan again. A later candidate is looked up only once an earlier one has lost."""
        result = plan()
        while self._wanted:
            self._fetch()
            result = plan()
        return result


def on_mirror_host(context: Context, entry: Record) -> Record:
    """A problem of the mirror host, worded so that nobody takes it for the node's own."""
    host = _inventory.mirror_host(context.groups, context.settings["registry"])
    code = "registry_unreachable" if entry["code"] == "unreachable" else entry["code"]
    return {**entry, "code": code, "message": f"On the mirror host {host}: {entry['message']}"}
