# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writes request.json, from which bundle_export.yml makes a bundle for this site."""

from __future__ import annotations

from dataclasses import replace

from ..module_utils._node.state import UNNAMED
from ..module_utils._problems import WARNING, Failure
from ..module_utils._system import fileio
from ..module_utils._system.reference import stored_as
from ..module_utils._types import Lock, MirrorImage
from ..plugin_utils._fleet import mirror_host, site_needs, succession
from ..plugin_utils._fleet.mirror_host import RegistryContents
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import bundle_request, catalog, lineup, plans
from ..plugin_utils._settings import inventory
from ..plugin_utils._settings.groups import RegistrySettings
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.records import NodeKind, WantedImage, WantedImages
from ..plugin_utils._state.run import Run
from ..plugin_utils._state.version import Version


def _kinds(versions: list[Version], without_images: list[str], locked: lock_file.Entries) -> list[NodeKind]:
    """Return the kinds of node on which one version needs an image. A SIF file that exists already needs none.

    A site that is still on Omnia's images by default asks for those, and for the current ones that an update would take.
    """
    kinds = []
    for version in versions:
        vendor, _problems = plans.assess(version.host, version.settings)
        if (
            vendor
            and vendor not in version.sif_files
            and not version.is_environment
            and (version.name or version.host.name not in without_images)
        ):
            target, setting = plans.target_of(version, vendor), version.settings.catalog
            now = catalog.settled(setting, vendor, locked, {}, is_update=False)
            kinds += [bundle_request.kind_of(replace(target, catalog=each)) for each in (now, target.catalog)]
    return kinds


def _wanted_images(run: Run, lock: Lock, without_images: list[str]) -> dict[str, WantedImages]:
    """Return what each version needs. For an image that it has no pin for yet, it will start from another version's."""
    wanted = {UNNAMED: bundle_request.wanted_images([], lock["images"])}
    for name, versions in run.by_version().items():
        of_others = lineup.wanted(lineup.pins_of_others(lock, name, []), run.wishes[name]) if name in run.wishes else {}
        locked = {**of_others, **lock_file.pins_of(lock, name)}
        kinds = _kinds(versions, without_images, locked)
        if kinds:
            wanted[name] = bundle_request.wanted_images(kinds, locked)
    return wanted


class ActionModule(FleetStep):
    def _ask_registry(self, run: Run, lock: Lock) -> tuple[list[MirrorImage], WantedImage | None]:
        """Return the images that the registry has, and its own image if it needs one."""
        all_entries = [*lock_file.by_version(lock).values(), lock_file.load(run.state.imported_file) or {}]
        known = {stored_as(image["name"], image["digest"]): image for entries in all_entries for image in lock_file.images(entries)}
        contents: RegistryContents = {"present": [], "needs_image": False, "platform": ""}
        try:
            contents = mirror_host.registry_contents(self, list(known.values()), [])
        except Failure as failure:  # The bundle then brings everything.
            run.problems.append({**mirror_host.on_mirror_host(run, failure.problem), "severity": WARNING})

        registry_image: WantedImage | None = None
        has_replicas = bool(inventory.replicas(self.groups, run.has_site_registry))  # They are not asked: the image is small.
        if contents["needs_image"] or (has_replicas and contents["platform"]):
            registry_image = {"name": self.settings.read(RegistrySettings).registry_image, "platform": contents["platform"]}
        return [image for key, image in known.items() if key in contents["present"]], registry_image

    def step(self, run: Run) -> Outcome:
        lock, needs = succession.settled(self, run, lock_file.read(run.state.lock_file) or lock_file.empty()), site_needs.load(run)
        images = _wanted_images(run, lock, needs.without_images)
        needs_images = any(each["kinds"] for each in images.values())
        present, registry_image = self._ask_registry(run, lock) if needs_images else ([], None)
        if (needs_images or needs.wanted) and not run.check_mode:
            path = run.report_dir / "request.json"
            request = bundle_request.document(images, present, registry_image, list(needs.wanted.values()), needs.present_packages)
            fileio.write(path, fileio.json_text(request))
            run.notes += ["", f"Request for a bundle: {path}"]
        return {}
