"""The steps that bring a bundle into the registry and the hub."""

from __future__ import annotations

import secrets
from pathlib import Path
from typing import TypedDict

from ...module_utils._hub import layout
from ...module_utils._problems import Failure, errors, problem
from ...module_utils._registry.layout import blob_name
from ...module_utils._system import fileio
from ...module_utils._system.reference import stored_as
from ...module_utils._types import MirrorImage
from ...module_utils._vendors.known import VENDORS
from .._ansible.variables import plain
from .._fleet import (
    builder,
    cluster,
    environment_locks,
    imported_packages,
    mirror_host,
    registry_access,
    replicas,
    succession,
)
from .._fleet.bundle_folder import bundle_folder
from .._fleet.modules import Outcome
from .._fleet.outcomes import failure_of
from .._fleet.play import Play
from .._planning import lineup
from .._report import text
from .._settings.groups import DEFAULT, BundleSettings, SourceSettings
from .._state import bundles, lock_file
from .._state.lock_file import Entries
from .._state.plan import PlannedImage
from .._state.records import BundleContents
from .._state.run import Run


class Opened(Outcome, total=False):
    files_to_copy: list[str]  # the blobs that the mirror host needs, if it is another machine
    copy_name: str  # of a new folder for them there
    timeout: int  # for a copy


class FileToCopy(TypedDict):
    source: str  # on the controller
    target: str  # on the builder


class Listed(Outcome, total=False):
    to_copy: list[FileToCopy]


def _lacking(play: Play, images: list[MirrorImage]) -> list[MirrorImage]:
    """Return the images that the registry does not have. It must have those that their left-out layers come from."""
    donors = [donor for image in images for donor in image["donors"]]
    contents = mirror_host.registry_contents(play, images, donors)
    present, obstacle = contents["present"], contents.get("obstacle")
    if donors and obstacle and obstacle["code"] in ("registry_denied", "repository_missing"):
        raise Failure.of(obstacle)
    lacking = [image for image in images if stored_as(image["name"], image["digest"]) not in present]
    for base in (f"{donor['path']}@{donor['digest']}" for image in lacking for donor in image["donors"]):
        if base not in present:
            remedy = "Check that the registry runs. Then import the earlier bundle first, or run survey.yml and export again."
            raise Failure("bad_bundle", f"The bundle builds on {base}, which the registry does not have", remedy)
    return lacking


def _plan_pins(play: Play, run: Run, contents: BundleContents, entries: Entries) -> None:
    """Pin the bundle's names for each version, but leave one that is pinned to another digest until an update is asked for."""
    update = play.settings.read(SourceSettings).update
    for version, offered in bundles.entries_by_version(contents, entries).items():
        locked = {**lineup.pins_of_others(run.lock, version, []), **lock_file.pins_of(run.lock, version)}
        is_default = version == play.settings.value("default_version")
        is_asked = version in update or (is_default and DEFAULT in update) or any(vendor in update for vendor in VENDORS)
        waiting = [] if is_asked else lock_file.moved(locked, offered)
        taken = {name: lock_file.merged(locked.get(name), entry) for name, entry in offered.items() if name not in waiting}
        run.pins_of(version).entries = taken
        whose = f" for the version {version}" if version else ""
        run.problems += [problem("update_waiting", f"The bundle has a newer {name} than the lock file{whose}") for name in waiting]
    run.pinning.offered = entries


def _images_for_registry(run: Run, contents: BundleContents) -> list[MirrorImage]:
    """A replica without a package of Distribution takes its image from the first registry."""
    program = contents["registry_image"]
    return [*contents["images"], program] if run.registry.replicas and program else contents["images"]


def _plan_images(play: Play, run: Run, folder: Path, contents: BundleContents, entries: Entries) -> Opened:
    lacking, program = _lacking(play, contents["images"]), contents["registry_image"]
    mirror_host.choose_registry(play, run)
    registry_access.require_free_ports(play, run)
    _plan_pins(play, run, contents, entries)
    run.registry.replicas = replicas.of_inventory(play, run)
    if program:
        run.registry.program_digests[program["platform"]] = program["digest"]
    for image in _images_for_registry(run, contents):
        run.registry.images.append(PlannedImage(image["name"], image["digest"], image["platform"], image["config"], image["layers"]))
        mirror_host.locate(run, run.registry.images[-1])
    run.agenda.claim = run.agenda.mirror = run.agenda.pin = True
    run.agenda.replicas = bool(run.registry.replicas)

    needed = [*lacking, program] if program else lacking
    files = sorted({str(folder / blob_name(digest)) for image in needed for digest in bundles.carried(image)})
    is_copied = not run.check_mode and not play.is_on_controller
    return {"files_to_copy": files if is_copied else [], "copy_name": f"torchyard-bundle-{secrets.token_hex(6)}"}


def open_bundle(play: Play, run: Run) -> Opened:
    """Check every byte of a bundle, and plan its import. All that can refuse it happens here, before the registry is touched."""
    folder = bundle_folder(play.settings.read(BundleSettings))
    expected = play.settings.value("bundle_fingerprint")
    contents, entries = bundles.open_verified(folder, expected)
    remark = "It is the one that was expected." if expected else "Give the export's as pytorch_bundle_fingerprint, to refuse any other."
    run.verdict.notes += [f"Fingerprint: {bundles.fingerprint(folder)}", remark]
    run.take_lock()
    cluster.join(play, run)
    run.lock = succession.settled(play, run, run.lock)
    imported_packages.save(run, contents)
    timeout = play.settings.value("transfer_timeout")
    if contents.get("environments"):
        known = builder.without_nodes(play, run)
        run.hub.path, run.hub.builder = known["hub"], known["builder"]
        if not entries and not bundles.all_images(contents):  # Such a site may have no registry at all.
            return {"timeout": timeout}
    return {**_plan_images(play, run, folder, contents, entries), "timeout": timeout}


def _remember_hub(run: Run) -> None:
    """Keep the identity under which the packages are recorded, and where they are, so that a clean-up finds them."""
    stored = lock_file.read(run.state.lock_file)
    if not (run.hub.path or "").startswith("~") and not (stored and stored["cluster"]):
        lock_file.write(run.state.lock_file, run.lock, run.check_mode)
    if not run.state.hub_file.exists():
        fileio.write_users_file(run.state.hub_file, layout.text({"hub": run.hub.path, "builder": run.hub.builder}), run.check_mode)


def list_packages(play: Play, run: Run) -> Listed:
    """Record a bundle's packages as ours in the hub, and list those that are to be copied there."""
    contents, blobs = imported_packages.load(run), bundle_folder(play.settings.read(BundleSettings)) / "blobs/sha256"
    _remember_hub(run)
    answer = imported_packages.ask_hub(play, run, contents)
    lacking = answer["lacking"]
    for package in bundles.all_packages(contents):
        if package["sha256"] in lacking and not bundles.carries(contents, package):
            remedy = "Import the earlier bundle first, or run survey.yml and export again."
            raise Failure("bad_bundle", f"The bundle builds on {package['file']}, which the hub does not have", remedy)
    to_copy: list[FileToCopy] = [{"source": str(blobs / checksum), "target": target} for checksum, target in lacking.items()]
    return {"changed": answer["changed"] or bool(lacking), "to_copy": [] if run.check_mode else to_copy}


def _has_copied(play: Play, variable: str, what: str, remedy: str) -> bool:
    """Say whether the task that registered this variable has run, and raise if it has failed for any file."""
    copied = plain(play.variables[variable])
    for outcome in [*copied.get("results", []), copied]:
        failure = failure_of(outcome)
        if failure:
            raise Failure("step_failed", f"{what}: {failure['message']}", remedy)
    return not copied.get("skipped")


def offer_environments(play: Play, run: Run, copied: str) -> Outcome:
    """Offer a bundle's locks to later builds, once the builder has found all of their packages whole in the hub."""
    contents = imported_packages.load(run)
    remedy = "Check the connection, and that the hub and ansible_remote_tmp there have room. Then import again."
    if _has_copied(play, copied, f"Copying the packages to the builder {run.hub.builder}", remedy):
        for path in imported_packages.ask_hub(play, run, contents)["lacking"].values():
            raise Failure("step_failed", f"On the builder {run.hub.builder}: {path} does not match its checksum", remedy)
    changed = imported_packages.leave_locks(play, run, contents)
    changed |= environment_locks.offer(run, contents["environments"])
    rows = [[lock["recipe"][:-13], lock["platform"], lock["python"], str(len(lock["packages"]))] for lock in contents["environments"]]
    run.verdict.notes = [*text.table(["ENVIRONMENT", "PLATFORM", "PYTHON", "PACKAGES"], rows), "", *run.verdict.notes]
    return {"changed": changed}


def import_images(play: Play, run: Run, copied: str, copy_folder: str) -> Outcome:
    """Fill the registry from the bundle, and remember what that offers once all of it is there.

    Even a bundle that the registry holds whole is the source, so that no upstream is ever asked.
    """
    contents, blobs = imported_packages.load(run), str(bundle_folder(play.settings.read(BundleSettings)) / "blobs/sha256")
    remedy = "Check the connection, and that ansible_remote_tmp there has room for the bundle."
    if _has_copied(play, copied, "Copying the bundle to the mirror host", remedy):
        blobs = copy_folder
    outcome = Outcome()
    if run.registry.images:
        outcome = mirror_host.fill(play, run, _images_for_registry(run, contents), blobs, contents["registry_image"])
    if errors(run.problems):
        run.pinning.pins, run.pinning.offered, run.problems = {}, {}, errors(run.problems)
        return outcome
    offers = lock_file.with_offers(lock_file.load(run.state.imported_file) or {}, run.pinning.offered)
    has_new_offers = lock_file.save(run.state.imported_file, offers, run.check_mode)
    return {**outcome, "changed": outcome.get("changed", False) or has_new_offers}
