"""The step that writes a bundle."""

from __future__ import annotations

import functools
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from ...module_utils._hub.environment_records import EnvironmentLock
from ...module_utils._problems import Failure, errors
from ...module_utils._registry.refusals import means_absent
from ...module_utils._system import fileio
from ...module_utils._system.numbers import size_text
from ...module_utils._system.reference import stored_as
from ...module_utils._types import MirrorImage, Problem
from .._fleet import exported_environments, mirror_host, modules
from .._fleet.bundle_folder import bundle_folder
from .._fleet.exported_environments import Export
from .._fleet.mirror_host import Fetcher
from .._fleet.modules import Outcome
from .._fleet.play import Play
from .._planning import bundle_request, selection
from .._planning.choice import choose_image, describe
from .._planning.resolver import Resolver
from .._report import text
from .._settings.groups import BundleSettings, MirrorSettings, RegistrySettings, SourceSettings, TransferSettings
from .._state import bundles, lock_file
from .._state.lock_file import Entries
from .._state.plan import PlannedImage
from .._state.records import BundleContents, BundleRequest, WantedImage, WantedImages
from .._state.run import Run


@dataclass
class Selection:
    """The images to bring, and the entries to offer: what their tags mean today."""

    images: list[PlannedImage] = field(default_factory=list)
    entries: Entries = field(default_factory=dict)
    names: dict[str, list[str]] = field(default_factory=dict)  # version -> those of the entries that it uses

    def add(self, version: str, images: list[PlannedImage], entries: Entries) -> None:
        self.images = selection.distinct([*self.images, *images])
        self.entries.update({name: lock_file.merged(self.entries.get(name), entry) for name, entry in entries.items()})
        if entries:
            self.names[version] = sorted(entries)


def _require_none(problems: list[Problem]) -> None:
    if errors(problems):
        raise Failure.of(errors(problems)[0])


def _choose(resolver: Resolver, wanted: WantedImages, own_images: dict[str, list[str]]) -> list[PlannedImage]:
    """Return the images for one version's kinds of node."""
    targets = [bundle_request.target_of(kind, own_images) for kind in wanted["kinds"]]
    choices = resolver.settle(lambda: [choose_image(target, resolver.lookup) for target in targets])
    _require_none([each for choice in choices for each in choice.problems])
    return [choice.image for choice in choices if choice.image]


def _for_request(fetcher: Fetcher, request: BundleRequest, settings: MirrorSettings) -> Selection:
    """Select what each version's tags mean today, and what it has pinned, unless the site has that already."""
    chosen = Selection()
    for version, wanted in bundle_request.images_by_version(request).items():
        pinned, own_images = wanted["pinned"], {} if version else settings.images
        today = Resolver(fetcher, imported=chosen.entries, preferred=pinned)  # A tag is read once, for all versions.
        images = _choose(today, wanted, own_images)
        if any(name in today.entries and today.entries[name]["digest"] != digest for name, digest in pinned.items()):
            try:
                images += _choose(Resolver(fetcher, digests=pinned, preferred=pinned), wanted, own_images)
            except Failure as failure:
                if not means_absent(failure.problem):  # Upstreams delete what their tags have left behind.
                    raise
        chosen.add(version, images, today.entries)
    present = {f"{image['path']}@{image['digest']}" for image in request["present"]}
    chosen.images = [image for image in chosen.images if stored_as(image.name, image.digest) not in present]
    return chosen


def _for_settings(fetcher: Fetcher, by_version: dict[str, MirrorSettings]) -> Selection:
    chosen = Selection()
    for version, settings in by_version.items():
        today = Resolver(fetcher, imported=chosen.entries)
        images, problems = today.settle(functools.partial(selection.from_settings, settings, today))
        _require_none(problems)
        chosen.add(version, images, today.entries)
    return chosen


def _resolve_registry_image(fetcher: Fetcher, wanted: WantedImage) -> MirrorImage | None:
    name, platform, resolver = wanted["name"], wanted["platform"], Resolver(fetcher)
    try:
        entry = resolver.settle(lambda: resolver.lookup(name, platform, "cpu"))
    except Failure as failure:
        code, remedy = failure.problem["code"], failure.problem["remedy"]
        if code == "image_not_found":
            remedy = "Check pytorch_registry_image, and the address in pytorch_upstreams."
        raise Failure(code, f"The registry's own image: {failure}", remedy) from failure
    if entry and platform not in entry["platforms"]:
        raise Failure("wrong_platform", f"{name} is not built for {platform}", "Change pytorch_registry_image.")
    return describe(name, entry, platform).for_mirror() if entry else None


def _bundle_in(
    folder: Path, contents: BundleContents, entries: Entries, exports: list[Export], present: list[str]
) -> BundleContents | None:
    """Return the contents of the folder if it holds this very bundle, and None if it is free. Anything else is refused."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return None
    if (folder / bundles.CONTENTS).exists():
        its_contents, its_entries = bundles.open_verified(folder)
        its_locks = its_contents.get("environments", [])
        expected = bundles.with_environments(contents, its_locks, present)
        has_same_images = ({**its_contents, "format": bundles.FORMAT}, its_entries) == (expected, entries)
        if has_same_images and exported_environments.are_met(exports, its_locks):
            return its_contents
    raise Failure("bad_setting", f"{folder} already holds something else", "Set pytorch_bundle to a new folder, or delete that one.")


def _image_table(contents: BundleContents) -> list[str]:
    rows = []
    for image in bundles.all_images(contents):
        sizes = {layer["digest"]: layer["size"] for layer in image["layers"]}
        carried = sum(sizes.get(digest, 0) for digest in bundles.carried(image))
        rows.append([image["name"], image["platform"], image["digest"][7:19], size_text(sum(sizes.values())), size_text(carried)])
    return text.table(["IMAGE", "PLATFORM", "DIGEST", "SIZE", "IN THE BUNDLE"], rows) if rows else ["The site has every image already."]


def _environment_table(folder: Path, contents: BundleContents, exports: list[Export]) -> list[str]:
    """In check mode nothing is solved, so the packages are not known."""
    rows: list[list[str | None]] = []
    for number, export in enumerate(exports):
        recipe = export.download["recipe"]
        rows.append([recipe["name"], recipe["platform"], None, None])
        if "environments" in contents:
            packages = contents["environments"][number]["packages"]
            size = sum((folder / "blobs/sha256" / each["sha256"]).stat().st_size for each in packages if bundles.carries(contents, each))
            rows[-1][2:] = [str(len(packages)), size_text(size)]
    return text.table(["ENVIRONMENT", "PLATFORM", "PACKAGES", "IN THE BUNDLE"], rows)


def _select(play: Play, fetcher: Fetcher, request: BundleRequest | None, has_environments: bool) -> Selection:
    settings = play.settings.read(MirrorSettings)
    if request:
        return _for_request(fetcher, request, settings)
    if has_environments and not settings.mirror_vendors and not settings.mirror_gaudi_versions:
        return Selection()
    return _for_settings(fetcher, selection.by_version(settings, play.settings.versions(), play.settings.value("default_version")))


def _wanted_registry_image(play: Play, request: BundleRequest | None) -> WantedImage | None:
    if request and request["registry_image"]:
        return request["registry_image"]
    if not play.settings.read(BundleSettings).bundle_registry_image:
        return None
    platform = play.settings.read(MirrorSettings).mirror_platforms[0]
    return {"name": play.settings.read(RegistrySettings).registry_image, "platform": platform}


def _download_images(play: Play, folder: Path, images: list[MirrorImage]) -> None:
    carried = {digest for image in images for digest in bundles.carried(image)}
    arguments = {
        "folder": str(folder),
        "images": images,
        "leave_out": [layer["digest"] for image in images for layer in image["layers"] if layer["digest"] not in carried],
        "timeout": play.settings.read(TransferSettings).transfer_timeout,
        **mirror_host.source_arguments(play.settings.read(SourceSettings)),
    }
    play.require(modules.EXPORT, arguments)


def _download_packages(play: Play, folder: Path, export: Export, present: list[str]) -> EnvironmentLock:
    arguments = {
        "blobs": str(folder / "blobs/sha256"),
        "environment": export.download,
        "sources": export.sources,
        "leave_out": present,
        "timeout": play.settings.read(TransferSettings).transfer_timeout,
    }
    try:
        return play.require(modules.EXPORT_PACKAGES, arguments)["lock"]
    except Failure as failure:
        raise exported_environments.explained(export, failure) from failure


def _download(
    play: Play, folder: Path, contents: BundleContents, entries: Entries, exports: list[Export], present: list[str]
) -> BundleContents:
    """Write the bundle under another name, and rename it once it is whole. Return its contents, with the environments."""
    partial = folder.with_name(f".{folder.name}.partial")
    try:
        shutil.rmtree(partial, ignore_errors=True)
        fileio.make_folder(partial)
        if bundles.all_images(contents):
            _download_images(play, partial, bundles.all_images(contents))
        contents = bundles.with_environments(contents, [_download_packages(play, partial, each, present) for each in exports], present)
        bundles.seal(partial, contents, entries)
        partial.rename(folder)
    except OSError as error:
        raise Failure("bad_file", f"Cannot write {folder}: {error.strerror}", "Check the folder's owner and free space.") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return contents


def export(play: Play, run: Run) -> Outcome:
    """Choose the images and environments that a site needs, download them and seal the bundle."""
    settings, fetcher = play.settings.read(BundleSettings), Fetcher(play, run)
    folder = bundle_folder(settings)
    request = bundle_request.load(Path(settings.bundle_request)) if settings.bundle_request else None
    exports = exported_environments.for_request(play, request) if request else exported_environments.for_settings(play, run)
    chosen = _select(play, fetcher, request, bool(exports))
    if not all(image.digest for image in chosen.images):
        run.verdict.summary = ["Check mode cannot resolve the images until skopeo is installed."]
        return {"changed": True}

    wanted = _wanted_registry_image(play, request)
    registry_image = _resolve_registry_image(fetcher, wanted) if wanted else None
    contents = bundles.contents([image.for_mirror() for image in chosen.images], registry_image, request["present"] if request else [])
    contents, present = bundles.with_versions(contents, chosen.names), request.get("present_packages", []) if request else []
    existing = _bundle_in(folder, contents, chosen.entries, exports, present)
    if existing:
        contents = existing
    elif not run.check_mode:
        contents = _download(play, folder, contents, chosen.entries, exports, present)

    if chosen.entries or registry_image or not exports:
        run.verdict.summary += [*_image_table(contents), ""]
    if exports:
        run.verdict.summary += [*_environment_table(folder, contents, exports), ""]
    run.verdict.summary.append("Check mode: nothing was written." if run.check_mode else f"Bundle: {folder}")
    if existing or not run.check_mode:
        run.verdict.summary.append(f"Fingerprint: {bundles.fingerprint(folder)}")
    return {"changed": not existing}
