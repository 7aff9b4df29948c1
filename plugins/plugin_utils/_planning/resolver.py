"""Answers the planner from the lock file, and asks the registries only for what that lacks."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeVar

from ...module_utils._problems import Failure
from ...module_utils._system.numbers import Record
from ...module_utils._system.reference import parse_reference
from .._context import Context
from .._settings import endpoints, inventory
from .._state import lock_file

T = TypeVar("T")
CUT_OFF = ("registry_unreachable", "timed_out")


class Resolver:
    """update are the vendors whose tags are read again. deployed are the names that nodes run. pinned is name -> digest to ask for."""

    def __init__(
        self,
        context: Context,
        locked: Record,
        update: list[str],
        deployed: Collection[str] = (),
        imported: Record | None = None,
        pinned: Record | None = None,
    ) -> None:
        self.context = context
        self.entries = dict(locked)
        self.changed = False
        self.heard: set[str] = set()  # the names whose tags a registry has answered for
        self._locked, self._update, self._deployed = locked, update, deployed
        self._imported, self._pinned = imported or {}, pinned or {}
        self._refreshed: set[str] = set()
        self._failed: Record = {}
        self._wanted: Record = {}
        self._asked: set[tuple[str, str]] = set()

    @property
    def outcome(self) -> Record:
        """What the pin stage needs."""
        pins = {name: entry for name, entry in self.entries.items() if entry != self._locked.get(name)}
        return {"pins": pins, "moved": lock_file.moved(self._locked, pins), "heard": sorted(self.heard)}

    def _take(self, name: str, entry: Record) -> None:
        self.entries[name] = lock_file.merged(self.entries.get(name), entry)
        self._refreshed.add(name)

    def _is_stale(self, name: str, vendor: str) -> bool:
        entry, offered = self.entries.get(name), self._imported.get(name)
        if name in self._refreshed or (entry and vendor not in self._update):
            return False
        if not entry and name in self._deployed and vendor not in self._update:
            raise Failure("lock_missing", f"Nodes run {name}, but {self.context.lock_path} {'lacks it' if self._locked else 'is missing'}")
        if offered and offered["digest"] != (entry or {}).get("digest"):
            self._take(name, offered)
        return name not in self._refreshed

    def lookup(self, name: str, platform: str, vendor: str) -> Record | None:
        if name in self._failed:
            raise Failure.of(self._failed[name])
        stale = self._is_stale(name, vendor)
        entry: Record = self.entries.get(name, {})
        if not stale and "layers" in entry["platforms"].get(platform, {"layers": None}):
            return entry
        if (name, platform) not in self._asked:
            wanted = self._wanted.setdefault(name, {"name": name, "platforms": [], "version": entry.get("digest")})
            if stale:
                wanted["version"] = self._pinned.get(name) or parse_reference(name).version
            if platform not in wanted["platforms"]:
                wanted["platforms"].append(platform)
        return None

    def _fetch(self) -> None:
        wanted, self._wanted = self._wanted, {}
        self._asked.update((name, platform) for name, image in wanted.items() for platform in image["platforms"])
        try:
            images = [{**image, "sources": endpoints.sources(self.context, parse_reference(name))} for name, image in wanted.items()]
            answer = self.context.execute("_resolve", images=images, retries=self.context.settings["retries"])
        except Failure as failure:
            self._failed.update(dict.fromkeys(wanted, on_mirror_host(self.context, failure.problem)))
            return
        self.changed |= answer["changed"]
        for name, entry in answer["images"].items():
            self._take(name, entry)
            if ":" not in wanted[name]["version"]:
                self.heard.add(name)
        for name, entry in answer["problems"].items():
            # Inside an air gap, the last bundle is the newest that there is.
            if name in self._imported and name not in self._refreshed and ":" not in wanted[name]["version"] and entry["code"] in CUT_OFF:
                self._take(name, self._imported[name])
            else:
                self._failed[name] = entry

    def settle(self, plan: Callable[[], T]) -> T:
        """Plan, fetch what the plan lacked, and plan again. A later candidate is looked up only once an earlier one has lost."""
        result = plan()
        while self._wanted:
            self._fetch()
            result = plan()
        return result


def on_mirror_host(context: Context, entry: Record) -> Record:
    """A problem of the mirror host, worded so that nobody takes it for the node's own."""
    host = inventory.mirror_host(context.groups, context.settings["registry"])
    code = "registry_unreachable" if entry["code"] == "unreachable" else entry["code"]
    return {**entry, "code": code, "message": f"On the mirror host {host}: {entry['message']}"}
