"""Chooses an image for a kind of node: the first candidate that fits its CPU, cards, driver and disk. All pure."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Optional

from ...module_utils._engines.known import engine_of
from ...module_utils._node.launch import overridden
from ...module_utils._problems import Failure, errors, problem
from ...module_utils._registry.refusals import means_absent
from ...module_utils._types import Card, ImageTraits, LockEntry, NodeFacts, PlatformImage, Problem
from ...module_utils._vendors.known import VENDORS
from .._state.plan import PlannedImage
from .._state.records import Rejection
from .catalog import candidate_images
from .resolver import OtherNameInUse
from .room import judge_room

# (name, platform, vendor, all of the image's names) -> the name's lock entry; None while it is unresolved.
# It may raise Failure, and OtherNameInUse.
Lookup = Callable[[str, str, str, Sequence[str]], Optional[LockEntry]]


@dataclass(frozen=True)
class Target:
    """What an image is chosen for: a node, or a kind of node that a bundle's request describes."""

    vendor: str
    platform: str
    driver_version: str | None
    cards: list[Card]
    catalog: str
    images: dict[str, list[str]]
    ignore_checks: list[str]
    facts: NodeFacts | None = None  # A kind of node has no disk to judge.


@dataclass
class Choice:
    image: PlannedImage | None = None
    rejected: list[Rejection] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def describe(name: str, entry: LockEntry, platform: str) -> PlannedImage:
    """Return one platform of a lock entry."""
    return described(name, entry["platforms"][platform], platform)


def described(name: str, image: PlatformImage, platform: str) -> PlannedImage:
    return PlannedImage(name, image["digest"], platform, image["config"], image["layers"], image["env"], image.get("created"))


def look_up_any(names: Sequence[str], platform: str, vendor: str, lookup: Lookup) -> tuple[str, LockEntry | None]:
    """Return the name of an image that is in use, or else the first that exists, and its entry.

    Only a name that the registry lacks gives way to the next. If it lacks all, the failure names each.
    """
    absent: list[Problem] = []
    for name in names:
        try:
            return name, lookup(name, platform, vendor, names)
        except OtherNameInUse:
            continue
        except Failure as failure:
            if not means_absent(failure.problem):
                raise
            absent.append(failure.problem)
    raise Failure.of({**absent[0], "message": ". ".join(each["message"] for each in absent)})


def _judge(name: str, entry: LockEntry, target: Target, without_entrypoint: bool) -> list[Problem]:
    if target.platform not in entry["platforms"]:  # No setting overrides this.
        built_for = ", ".join(entry["platforms"])
        return [problem("wrong_platform", f"It is built for {built_for}, and this node is {target.platform}")]
    image = describe(name, entry, target.platform)
    traits: ImageTraits = {"name": name, "env": image.env, "without_entrypoint": without_entrypoint}
    problems = VENDORS[target.vendor].judge(target.cards, target.driver_version, traits)
    if target.facts:
        problems += judge_room(target.facts, image.layers)
    return overridden(problems, target.ignore_checks)


def _first_fit(target: Target, lookup: Lookup, without_entrypoint: bool) -> Choice:
    rejected: list[Rejection] = []
    try:
        for names in candidate_images(target.vendor, target.driver_version, target.images, target.catalog):
            name, entry = look_up_any(names, target.platform, target.vendor, lookup)
            if entry is None:
                return Choice(PlannedImage(name), rejected)
            problems = _judge(name, entry, target, without_entrypoint)
            refusals = errors(problems)
            if not refusals:
                return Choice(describe(name, entry, target.platform), rejected, problems)
            for refusal in refusals:
                rejected.append({"name": name, **refusal})
            lacks_only_room = all(refusal["code"].startswith("disk_") for refusal in refusals)
            if lacks_only_room and target.vendor not in target.images:
                break  # The catalog falls through for hardware that an image cannot serve, not for a full disk.
    except Failure as failure:
        # An image that cannot be looked up does not lose to the next: an outage must not change what nodes run.
        return Choice(None, rejected, [failure.problem])
    return Choice(None, rejected, [problem(each["code"], f"{each['name']}: {each['message']}", each["remedy"]) for each in rejected])


def choose_image(target: Target, lookup: Lookup) -> Choice:
    """Return the first candidate that fits. An image without a digest is the next one to resolve.

    One whose entry point must bridge an old driver is the last resort. Apptainer runs no entry points.
    """
    choice = _first_fit(target, lookup, without_entrypoint=True)
    engine = target.facts["engine"] if target.facts else None
    is_worth_trying = not choice.image and any(each["code"] == "driver_too_old" for each in choice.problems)
    if is_worth_trying and not (engine and engine_of(engine).uses_hub):
        return _first_fit(target, lookup, without_entrypoint=False)
    return choice
