"""Answers the planner from the lock file, and asks the registries only for what that lacks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Optional, TypeVar

from ...module_utils._problems import Failure
from ...module_utils._system.reference import parse_reference
from ...module_utils._types import LockEntry, Problem
from .._state import lock_file
from .._state.lock_file import Entries
from .._state.run import Pins
from . import catalog

T = TypeVar("T")
CUT_OFF = ("registry_unreachable", "timed_out")

# (name, tag or digest, platforms) -> what a registry says of it; None if check mode cannot ask. It may raise Failure.
Fetch = Callable[[str, str, list[str]], Optional[LockEntry]]


class OtherNameInUse(Exception):
    """The cluster knows the image by another of its names, so no registry is asked about this one."""


@dataclass
class Question:
    """What to ask a registry about one name."""

    version: str  # a tag or a digest
    platforms: list[str] = field(default_factory=list)

    @property
    def is_for_tag(self) -> bool:
        return ":" not in self.version


@dataclass
class Resolver:
    fetch: Fetch
    locked: Entries = field(default_factory=dict)
    imported: Entries = field(default_factory=dict)  # what bundles have offered
    of_others: Entries = field(default_factory=dict)  # what the cluster's other versions pin, where this one has no pin
    update: Collection[str] = ()  # the vendors whose tags are read again
    deployed: Collection[str] = ()  # the names that nodes run
    digests: dict[str, str] = field(default_factory=dict)  # name -> the digest to ask for in place of its tag
    lock_name: str = "the lock file"
    preferred: Collection[str] = ()  # the names that a site elsewhere has pinned

    def __post_init__(self) -> None:
        self.entries = dict(self.locked)
        self._from_upstream: set[str] = set()
        self._refreshed: set[str] = set()
        self._failed: dict[str, Problem] = {}
        self._questions: dict[str, Question] = {}
        self._asked: set[tuple[str, str]] = set()

    @property
    def pins(self) -> Pins:
        """What has been learnt beyond the lock file."""
        entries = {name: entry for name, entry in self.entries.items() if entry != self.locked.get(name)}
        return Pins(entries, set(lock_file.moved({**self.of_others, **self.locked}, entries)), self._from_upstream)

    def catalog_for(self, setting: str, vendor: str, running: str | None = None) -> str:
        """Return the catalog that a setting means for this version. running is the name of the image that the node has."""
        is_update = vendor in self.update
        offered = self.imported if is_update else {**self.imported, **self.of_others}
        return catalog.settled(setting, vendor, self.locked, offered, is_update=is_update, running=running)

    def _take(self, name: str, entry: LockEntry) -> None:
        self.entries[name] = lock_file.merged(self.entries.get(name), entry)
        self._refreshed.add(name)

    def _must_read_tag(self, name: str, vendor: str) -> bool:
        """Say whether the name's tag has to be read. A newer image from a bundle is taken in its place."""
        if name in self.of_others and name not in self.deployed:
            self.entries.setdefault(name, self.of_others[name])
        entry, offered = self.entries.get(name), self.imported.get(name)
        if name in self._refreshed or (entry and vendor not in self.update):
            return False
        if not entry and name in self.deployed and vendor not in self.update:
            raise Failure("lock_missing", f"Nodes run {name}, but {self.lock_name} {'lacks it' if self.locked else 'is missing'}")
        if offered and (not entry or offered["digest"] != entry["digest"]):
            self._take(name, offered)
            return False
        return True

    def _name_in_use(self, names: Sequence[str]) -> str | None:
        """Return the one of an image's names that the cluster knows. What nodes run counts most, and a bundle's offer least."""
        for known in (self.deployed, self.locked, self.of_others, self.preferred, self.imported):
            for name in names:
                if name in known:
                    return name
        return None

    def lookup(self, name: str, platform: str, vendor: str, names: Sequence[str] = ()) -> LockEntry | None:
        """Return the name's entry if enough of it is known. Otherwise note the question for settle(), and return None.

        names are all those under which the image may be published.
        """
        if self._name_in_use(names) not in (None, name):
            raise OtherNameInUse
        if name in self._failed:
            raise Failure.of(self._failed[name])
        if self._must_read_tag(name, vendor):
            version = self.digests.get(name) or parse_reference(name).version
        else:
            entry = self.entries[name]
            if platform not in entry["platforms"] or "layers" in entry["platforms"][platform]:
                return entry
            version = entry["digest"]
        if (name, platform) not in self._asked:
            self._asked.add((name, platform))
            question = self._questions.setdefault(name, Question(version))
            question.platforms.append(platform)
            if not question.is_for_tag and ":" not in version:  # Another vendor that uses this name is being updated.
                question.version = version
        return None

    def _ask(self, name: str, question: Question) -> None:
        try:
            entry = self.fetch(name, question.version, question.platforms)
        except Failure as failure:
            has_offer = name in self.imported and name not in self._refreshed
            if has_offer and question.is_for_tag and failure.problem["code"] in CUT_OFF:
                self._take(name, self.imported[name])  # Inside an air gap, the last bundle is the newest that there is.
            else:
                self._failed[name] = failure.problem
            return
        if entry:
            self._take(name, entry)
        if entry and question.is_for_tag:
            self._from_upstream.add(name)

    def settle(self, plan: Callable[[], T]) -> T:
        """Plan, fetch what the plan lacked, and plan again. A later candidate is looked up only once an earlier one has lost."""
        result = plan()
        while self._questions:
            questions, self._questions = self._questions, {}
            for name, question in questions.items():
                self._ask(name, question)
            result = plan()
        return result
