# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Checks every byte of a bundle, and plans its import. All that can refuse it happens here, before the registry is touched."""

from __future__ import annotations

import secrets
from pathlib import Path

from ..module_utils._problems import Failure, problem
from ..module_utils._registry.layout import blob_name
from ..module_utils._system.reference import stored_as
from ..module_utils._types import MirrorImage
from ..module_utils._vendors.known import VENDORS
from ..plugin_utils._fleet import builder, cluster, imported_packages, mirror_host, registry_access, replicas, succession
from ..plugin_utils._fleet.bundle_folder import bundle_folder
from ..plugin_utils._fleet.mirror_host import MirrorPlan
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import lineup
from ..plugin_utils._settings.groups import DEFAULT, BundleSettings, SourceSettings
from ..plugin_utils._state import bundles, lock_file
from ..plugin_utils._state.lock_file import Entries
from ..plugin_utils._state.plan import PlannedImage
from ..plugin_utils._state.records import BundleContents
from ..plugin_utils._state.run import Run


class Opened(MirrorPlan, total=False):
    blobs: str  # their folder on the controller
    files_to_copy: list[str]  # those of them that the mirror host needs, if it is another machine
    copy_name: str  # of a new folder for them there
    registry_image_digest: str | None
    builder: str | None  # set if the bundle has environments
    builder_needs_root: bool


class ActionModule(FleetStep):
    def _lacking(self, images: list[MirrorImage]) -> list[MirrorImage]:
        """Return the images that the registry does not have. It must have those that their left-out layers come from."""
        donors = [donor for image in images for donor in image["donors"]]
        contents = mirror_host.registry_contents(self, images, donors)
        present, obstacle = contents["present"], contents.get("obstacle")
        if donors and obstacle and obstacle["code"] == "registry_denied":
            raise Failure.of(obstacle)
        lacking = [image for image in images if stored_as(image["name"], image["digest"]) not in present]
        for base in (f"{donor['path']}@{donor['digest']}" for image in lacking for donor in image["donors"]):
            if base not in present:
                remedy = "Check that the registry runs. Then import the earlier bundle first, or run survey.yml and export again."
                raise Failure("bad_bundle", f"The bundle builds on {base}, which the registry does not have", remedy)
        return lacking

    def _plan_pins(self, run: Run, contents: BundleContents, entries: Entries) -> None:
        """Pin the bundle's names for each version, but leave one that is pinned to another digest until an update is asked for."""
        update = self.settings.read(SourceSettings).update
        for version, offered in bundles.entries_by_version(contents, entries).items():
            locked = {**lineup.pins_of_others(run.lock, version, []), **lock_file.pins_of(run.lock, version)}
            is_default = version == self.settings.value("default_version")
            is_asked = version in update or (is_default and DEFAULT in update) or any(vendor in update for vendor in VENDORS)
            waiting = [] if is_asked else lock_file.moved(locked, offered)
            taken = {name: lock_file.merged(locked.get(name), entry) for name, entry in offered.items() if name not in waiting}
            run.pins_of(version).entries = taken
            whose = f" for the version {version}" if version else ""
            run.problems += [problem("update_waiting", f"The bundle has a newer {name} than the lock file{whose}") for name in waiting]
        run.offered = entries

    def _is_on_controller(self) -> bool:
        return str(self._connection.transport).rpartition(".")[2] == "local"

    def _plan_environments(self, run: Run, contents: BundleContents) -> Opened:
        """Choose the host that is to put the packages in the hub."""
        if not contents.get("environments"):
            return {"builder": None, "builder_needs_root": False}
        known = builder.without_nodes(self, run)
        run.hub, run.builder = known["hub"], known["builder"]
        imported_packages.save(run, contents)
        return {"builder": run.builder, "builder_needs_root": not run.hub.startswith("~")}

    def _plan_images(self, run: Run, folder: Path, contents: BundleContents, entries: Entries) -> Opened:
        lacking, registry_image = self._lacking(contents["images"]), contents["registry_image"]
        registry = mirror_host.choose_registry(self, run)
        registry_access.require_free_ports(self, run)
        self._plan_pins(run, contents, entries)
        run.replicas, images = replicas.of_inventory(self, run), contents["images"]
        if run.replicas and registry_image:  # A replica without a package of Distribution takes it from the first registry.
            run.program_digests[registry_image["platform"]], images = registry_image["digest"], [*images, registry_image]
        for image in images:
            run.images.append(PlannedImage(image["name"], image["digest"], image["platform"], image["config"], image["layers"]))
            mirror_host.locate(run, run.images[-1])

        needed = [*lacking, registry_image] if registry_image else lacking
        files = sorted({str(folder / blob_name(digest)) for image in needed for digest in bundles.carried(image)})
        return {
            **registry,
            "cluster": run.cluster,
            "changes_cluster": True,
            "needs_mirror": bool(images),
            "has_replicas": bool(run.replicas),
            "images_file": mirror_host.list_in_file(run, images),
            "blobs": str(folder / "blobs/sha256"),
            "files_to_copy": [] if run.check_mode or self._is_on_controller() else files,
            "copy_name": f"torchyard-bundle-{secrets.token_hex(6)}",
            "registry_image_digest": registry_image["digest"] if registry_image else None,
        }

    def step(self, run: Run) -> Opened:
        folder = bundle_folder(self.settings.read(BundleSettings))
        expected = self.settings.value("bundle_fingerprint")
        contents, entries = bundles.open_verified(folder, expected)
        remark = "It is the one that was expected." if expected else "Give the export's as pytorch_bundle_fingerprint, to refuse any other."
        run.notes += [f"Fingerprint: {bundles.fingerprint(folder)}", remark]
        run.take_lock()
        cluster.join(self, run)
        run.lock = succession.settled(self, run, run.lock)
        environments = self._plan_environments(run, contents)
        if environments["builder"] and not entries and not bundles.all_images(contents):  # Such a site may have no registry at all.
            return environments
        return {**self._plan_images(run, folder, contents, entries), **environments}
