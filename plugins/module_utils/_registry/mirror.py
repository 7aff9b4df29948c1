"""Copies images into the registry, one platform each, by digest."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import TypedDict

from .._problems import Failure, problem
from .._system.background import copying, doing
from .._system.ledger import NO_CLUSTER
from .._system.reference import mirror_tag, parse_reference, stored_as
from .._types import MirrorImage, Problem
from . import ownership, refusals, service
from .endpoints import EndpointParams, read_endpoint
from .resolve import platforms_or_own, resolve
from .skopeo import Place, ensure_installed, first_source, in_blobs, in_registry
from .sources import SourceParams, sources_of
from .target import Presence, Target, find_target


class MirrorParams(SourceParams):
    images: list[str]
    platforms: list[str] | None
    resolved: list[MirrorImage]
    registry: EndpointParams | None
    push: bool
    scrub: bool
    blobs: str | None
    timeout: int
    cluster: str | None


class Outcome(TypedDict):
    """What became of one platform of one image."""

    name: str
    platform: str
    digest: str | None  # None if the name was not resolved
    path: str
    tag: str | None
    copied: bool
    problem: Problem | None


class Diff(TypedDict):
    before: dict[str, str]
    after: dict[str, str]


class Mirrored(TypedDict):
    changed: bool
    images: list[Outcome]
    digests: dict[str, dict[str, str]]
    diff: Diff


@dataclass(frozen=True)
class _Item:
    """One platform of an image that was asked for."""

    given_name: str
    platform: str
    image: MirrorImage | None = None  # None if the name was not resolved
    problem: Problem | None = None  # why not; None in check mode without skopeo


def _resolve_name(given: str, platforms: list[str], params: MirrorParams) -> list[_Item]:
    doing(lambda: f"Resolving {given}")
    try:
        info = resolve(parse_reference(given), platforms, params)
    except Failure as failure:
        return [_Item(given, platform, problem=failure.problem) for platform in platforms]
    items = []
    for platform in platforms:
        found = info["platforms"].get(platform)
        if not found:
            message = f"{info['name']} is built for {', '.join(info['platforms'])}, and not for {platform}"
            items.append(_Item(given, platform, problem=problem("wrong_platform", message, "Change platforms, or the image.")))
            continue
        image: MirrorImage = {
            "name": info["name"],
            "platform": platform,
            "digest": found["digest"],
            "config": found["config"],
            "layers": found["layers"],
            "donors": [],
        }
        items.append(_Item(given, platform, image))
    return items


def _items(params: MirrorParams, can_resolve: bool) -> list[_Item]:
    platforms = platforms_or_own(params["platforms"])
    items = []
    for given in dict.fromkeys(params["images"]):
        if can_resolve:
            items += _resolve_name(given, platforms, params)
        else:
            items += [_Item(given, platform) for platform in platforms]
    return items + [_Item(image["name"], image["platform"], image) for image in params["resolved"]]


def _source(image: MirrorImage, target: Target, params: MirrorParams) -> contextlib.AbstractContextManager[Place]:
    if params["blobs"]:
        return in_blobs(params["blobs"], image["digest"])
    sources = sources_of(parse_reference(image["name"]), params)
    # A host that may not push need have no way to the upstreams, so none is asked then.
    return first_source(target.skopeo, sources if params["push"] else sources[-1:], image["digest"])


def _copy_donors(image: MirrorImage, path: str, target: Target) -> None:
    """Copy the images that have the layers which a bundle left out. A registry lends layers only within a repository."""
    for donor in image["donors"] or []:
        if donor["path"] != path:
            there, here = f"{donor['path']}@{donor['digest']}", f"{path}:{donor['tag']}"
            with in_registry(target.endpoint, there) as source, in_registry(target.endpoint, here) as destination:
                target.skopeo.copy(source, destination)


def _not_pushed(image: MirrorImage, target: Target, refusal: Problem | None, command: str) -> Failure:
    """Return the failure for an image that a registry lacks, which we may not push to. command would copy it."""
    name = parse_reference(image["name"])
    if refusal and not refusals.means_absent(refusal):
        return Failure.of(refusal)
    message = f"The site's registry does not have {name.mirror_path}@{image['digest']}"
    if target.acts_as_cache(name, image["digest"]):
        return Failure("bad_setting", f"{message}, but serves it as {name.repository}, as a proxy cache does", refusals.CACHE_REMEDY)
    if refusal:
        message += ", or hides it from this account"
    return Failure("image_not_found", message, f"Set pytorch_registry.push, or have the registry's owner run: {command}")


def _why_not_copied(image: MirrorImage, target: Target, failed: Problem, refusal: Problem | None) -> Problem:
    """Add what is known of the site's registry to the problem of a copy. refusal is that of the look before it."""
    name = parse_reference(image["name"])
    is_refused = refusals.is_of_a_push(failed) and (refusals.is_refusal(failed) or failed["code"] == "repository_missing")
    if is_refused:
        target.require_login(name.mirror_path)
        final = refusals.final_refusal(failed)
        if final:
            return final
    if (is_refused or failed["code"] == "copy_failed") and target.acts_as_cache(name, image["digest"]):
        as_cache = f"The registry serves this image under the upstream's own path. {refusals.CACHE_REMEDY}"
        return {**failed, "remedy": f"{failed['remedy']} {as_cache}"}
    if is_refused:
        return failed
    if refusal and not refusals.means_absent(refusal):
        return refusals.after(failed, [refusal])
    return failed


def _foresee_copy(target: Target, path: str, refusal: Problem | None) -> None:
    """In check mode, raise what can be known of a copy without making it."""
    if not refusal:
        target.require_login(path)  # A public project answers whatever the password is.
    elif not target.endpoint.get("auth") and not refusals.means_absent(refusal):
        raise Failure.of(refusal)


def _ensure(image: MirrorImage, target: Target, params: MirrorParams, title: str, check: bool) -> bool:
    """Copy an image unless the registry has it whole. Return whether it had to be copied."""
    name, digest = image["name"], image["digest"]
    path, tag = parse_reference(name).mirror_path, mirror_tag(name, image["platform"], digest)
    doing(lambda: f"Checking {title} in the registry")
    damaged = target.damaged([image["config"], *image["layers"]], params["scrub"])
    presence = Presence(False) if damaged else target.look_for(path, digest)
    if presence.present:
        return False
    if target.storage:
        target.storage.require_room(name, image["layers"])
    if check and params["push"]:
        _foresee_copy(target, path, presence.refusal)
        return True

    with _source(image, target, params) as source, in_registry(target.endpoint, f"{path}:{tag}") as destination:
        if not params["push"]:
            raise _not_pushed(image, target, presence.refusal, f"skopeo copy --preserve-digests {source.name} {destination.name}")
        if target.storage:
            for blob in damaged:  # or the registry would claim to have them
                target.storage.blob(blob).unlink(missing_ok=True)
        try:
            _copy_donors(image, path, target)
            copying(f"Mirroring {title}", image["layers"])
            target.skopeo.copy(source, destination)
        except Failure as failure:
            raise Failure.of(_why_not_copied(image, target, failure.problem, presence.refusal)) from failure
    if not target.has(path, digest):
        remedy = "Upgrade skopeo to 1.6 or later on the mirror host."
        raise Failure("copy_failed", f"The copy of {name} has another digest", remedy)
    return True


def _target(params: MirrorParams, check: bool) -> Target | None:
    """Return the registry to fill. None in check mode, if that is ours and cannot be asked yet."""
    site = read_endpoint(params["registry"], "registry")
    if check and not site and not service.is_running(service.WRITER):
        return None
    target = find_target(site, params["retries"], params["timeout"])
    if not target:
        remedy = "Set one up with the module torchyard.cluster.registry, or name another in the option registry."
        raise Failure("registry_failed", "This host has no registry of Torchyard's", remedy)
    return target


def _outcome(item: _Item, target: Target | None, params: MirrorParams, counter: str, check: bool) -> Outcome:
    name, image = parse_reference(item.given_name), item.image
    outcome: Outcome = {
        "name": str(name),
        "platform": item.platform,
        "digest": image["digest"] if image else None,
        "path": name.mirror_path,
        "tag": mirror_tag(str(name), item.platform, image["digest"]) if image else None,
        "copied": False,
        "problem": item.problem,
    }
    if item.problem:
        return outcome
    if not image or not target:  # check mode, before there is a skopeo or a registry to ask
        return {**outcome, "copied": True}
    try:
        return {**outcome, "copied": _ensure(image, target, params, f"{name} {counter}", check)}
    except Failure as failure:
        return {**outcome, "problem": failure.problem}


def mirror(params: MirrorParams, check: bool) -> Mirrored:
    """Do the work of the module image_mirror.

    Images are copied in turn, so that a layer which they share moves once. One's failure does not stop the others.
    """
    for name in (*params["images"], *(image["name"] for image in params["resolved"])):
        parse_reference(name)  # A mistyped name stops the task before anything is changed.
    if params["blobs"] and params["images"]:
        raise Failure("bad_setting", "A name cannot be resolved from blobs", "Give the images in resolved.")

    result: Mirrored = {"changed": False, "images": [], "digests": {}, "diff": {"before": {}, "after": {}}}
    before, after = result["diff"]["before"], result["diff"]["after"]
    installed = ensure_installed(check)
    if installed:
        before["skopeo"], after["skopeo"] = "absent", "installed"
    has_skopeo = not (installed and check)
    has_work = bool(params["images"] or params["resolved"])
    target = _target(params, check) if has_skopeo and has_work else None

    items = _items(params, has_skopeo)
    # Images are recorded before they exist, so that an interrupted run leaves nothing unaccounted for.
    wanted = [stored_as(item.image["name"], item.image["digest"]) for item in items if item.image]
    if target and target.storage and ownership.ledger_of(target.storage.root).claim(params["cluster"] or NO_CLUSTER, wanted, check):
        before["owner"], after["owner"] = "not recorded", params["cluster"] or NO_CLUSTER
    for number, item in enumerate(items, 1):
        outcome = _outcome(item, target, params, f"({number} of {len(items)})", check)
        result["images"].append(outcome)
        digests = result["digests"].setdefault(item.given_name, {})
        if outcome["digest"] and not outcome["problem"]:
            digests[item.platform] = outcome["digest"]
        if outcome["copied"]:
            title = f"{outcome['name']} for {item.platform}"
            before[title], after[title] = "absent or damaged", f"{outcome['path']}@{outcome['digest'] or '(not resolved)'}"
    result["changed"] = bool(after)
    return result
