# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Chooses the images that a site needs, downloads them and seals the bundle."""

from __future__ import annotations

import shutil
from pathlib import Path

from ..module_utils._problems import Failure, errors
from ..module_utils._registry.refusals import means_absent
from ..module_utils._system import fileio
from ..module_utils._system.numbers import size_text
from ..module_utils._system.reference import stored_as
from ..module_utils._types import MirrorImage
from ..plugin_utils._fleet import mirror_host
from ..plugin_utils._fleet.bundle_folder import bundle_folder
from ..plugin_utils._fleet.mirror_host import Fetcher
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import bundle_request, selection
from ..plugin_utils._planning.choice import choose_image, describe
from ..plugin_utils._planning.resolver import Resolver
from ..plugin_utils._report import text
from ..plugin_utils._settings.groups import BundleSettings, MirrorSettings, RegistrySettings, SourceSettings, TransferSettings
from ..plugin_utils._state import bundles
from ..plugin_utils._state.lock_file import Entries
from ..plugin_utils._state.node import PlannedImage
from ..plugin_utils._state.records import BundleContents, BundleRequest, WantedImage
from ..plugin_utils._state.run import Run


def _choose(resolver: Resolver, request: BundleRequest | None, settings: MirrorSettings) -> list[PlannedImage]:
    """Return the images for the request's kinds of node, or without one those that the settings name."""
    if request is None:
        images, problems = resolver.settle(lambda: selection.from_settings(settings, resolver.lookup))
    else:
        targets = [bundle_request.target_of(kind, settings.images) for kind in request["kinds"]]
        choices = resolver.settle(lambda: [choose_image(target, resolver.lookup) for target in targets])
        images = [choice.image for choice in choices if choice.image]
        problems = [each for choice in choices for each in choice.problems]
    if errors(problems):
        raise Failure.of(errors(problems)[0])
    return images


def _select(fetcher: Fetcher, request: BundleRequest | None, settings: MirrorSettings) -> tuple[list[PlannedImage], Entries]:
    """Return the images to bring and the entries to offer: what the tags mean today, and what the site has pinned but lacks."""
    today = Resolver(fetcher, preferred=request["pinned"] if request else ())
    images = _choose(today, request, settings)
    if request is None:
        return images, today.entries
    if any(name in today.entries and today.entries[name]["digest"] != digest for name, digest in request["pinned"].items()):
        try:
            images += _choose(Resolver(fetcher, digests=request["pinned"], preferred=request["pinned"]), request, settings)
        except Failure as failure:
            if not means_absent(failure.problem):  # Upstreams delete what their tags have left behind.
                raise
    present = {f"{image['path']}@{image['digest']}" for image in request["present"]}
    return [image for image in selection.distinct(images) if stored_as(image.name, image.digest) not in present], today.entries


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


def _is_there_already(folder: Path, contents: BundleContents, entries: Entries) -> bool:
    """Say whether the folder holds this very bundle. One that holds anything else is refused."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return False
    if (folder / bundles.CONTENTS).exists():
        its_contents, its_entries = bundles.open_verified(folder)
        if ({**its_contents, "format": bundles.FORMAT}, its_entries) == (contents, entries):
            return True
    raise Failure("bad_setting", f"{folder} already holds something else", "Set pytorch_bundle to a new folder, or delete that one.")


def _table(contents: BundleContents) -> list[str]:
    rows = []
    for image in bundles.all_images(contents):
        sizes = {layer["digest"]: layer["size"] for layer in image["layers"]}
        carried = sum(sizes.get(digest, 0) for digest in bundles.carried(image))
        rows.append([image["name"], image["platform"], image["digest"][7:19], size_text(sum(sizes.values())), size_text(carried)])
    return text.table(["IMAGE", "PLATFORM", "DIGEST", "SIZE", "IN THE BUNDLE"], rows) if rows else ["The site has every image already."]


class ActionModule(FleetStep):
    def _wanted_registry_image(self, request: BundleRequest | None) -> WantedImage | None:
        if request and request["registry_image"]:
            return request["registry_image"]
        if not self.settings.read(BundleSettings).bundle_registry_image:
            return None
        platform = self.settings.read(MirrorSettings).mirror_platforms[0]
        return {"name": self.settings.read(RegistrySettings).registry_image, "platform": platform}

    def _download(self, folder: Path, contents: BundleContents, entries: Entries) -> None:
        """Write the bundle under another name, and rename it once it is whole."""
        partial, images = folder.with_name(f".{folder.name}.partial"), bundles.all_images(contents)
        carried = {digest for image in images for digest in bundles.carried(image)}
        arguments = {
            "folder": str(partial),
            "images": images,
            "leave_out": [layer["digest"] for image in images for layer in image["layers"] if layer["digest"] not in carried],
            "timeout": self.settings.read(TransferSettings).transfer_timeout,
            **mirror_host.source_arguments(self.settings.read(SourceSettings)),
        }
        try:
            shutil.rmtree(partial, ignore_errors=True)
            fileio.make_folder(partial)
            self.require("_export", arguments, long=True)
            bundles.seal(partial, contents, entries)
            partial.rename(folder)
        except OSError as error:
            raise Failure("bad_file", f"Cannot write {folder}: {error.strerror}", "Check the folder's owner and free space.") from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def step(self, run: Run) -> Outcome:
        settings, fetcher = self.settings.read(BundleSettings), Fetcher(self, run)
        folder = bundle_folder(settings)
        request = bundle_request.load(Path(settings.bundle_request)) if settings.bundle_request else None
        images, entries = _select(fetcher, request, self.settings.read(MirrorSettings))
        if not all(image.digest for image in images):
            run.summary = ["Check mode cannot resolve the images until skopeo is installed."]
            return {"changed": True}

        wanted = self._wanted_registry_image(request)
        registry_image = _resolve_registry_image(fetcher, wanted) if wanted else None
        contents = bundles.contents([image.for_mirror() for image in images], registry_image, request["present"] if request else [])
        is_new = not _is_there_already(folder, contents, entries)
        if is_new and not run.check_mode:
            self._download(folder, contents, entries)
        run.summary = [*_table(contents), "", "Check mode: nothing was written." if run.check_mode else f"Bundle: {folder}"]
        return {"changed": is_new}
