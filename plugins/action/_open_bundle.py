# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Checks every byte of a bundle, and plans its import. All that can refuse it happens here, before the registry is touched."""

from __future__ import annotations

import secrets

from ..module_utils._problems import Failure, problem
from ..module_utils._registry.layout import blob_name
from ..module_utils._system.reference import stored_as
from ..module_utils._types import MirrorImage
from ..plugin_utils._fleet import cluster, mirror_host, registry_access
from ..plugin_utils._fleet.bundle_folder import bundle_folder
from ..plugin_utils._fleet.mirror_host import MirrorPlan
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._settings.groups import BundleSettings, SourceSettings
from ..plugin_utils._state import bundles, lock_file
from ..plugin_utils._state.lock_file import Entries
from ..plugin_utils._state.node import PlannedImage
from ..plugin_utils._state.run import Run


class Opened(MirrorPlan, total=False):
    blobs: str  # their folder on the controller
    files_to_copy: list[str]  # those of them that the mirror host needs, if it is another machine
    copy_name: str  # of a new folder for them there
    registry_image_digest: str | None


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

    def _plan_pins(self, run: Run, entries: Entries) -> None:
        """Pin the bundle's names, but leave one that is pinned to another digest until an update is asked for."""
        locked = run.lock["images"]
        waiting = [] if self.settings.read(SourceSettings).update else lock_file.moved(locked, entries)
        run.pins_of().entries = {name: lock_file.merged(locked.get(name), entry) for name, entry in entries.items() if name not in waiting}
        run.problems += [problem("update_waiting", f"The bundle has a newer {name} than the lock file") for name in waiting]
        run.offered = lock_file.load(run.state.imported_file) or {}
        for name, entry in entries.items():
            run.offered[name] = {**lock_file.merged(run.offered.get(name), entry), "previous": None}

    def _is_on_controller(self) -> bool:
        return str(self._connection.transport).rpartition(".")[2] == "local"

    def step(self, run: Run) -> Opened:
        folder = bundle_folder(self.settings.read(BundleSettings))
        contents, entries = bundles.open_verified(folder)
        lacking, registry_image = self._lacking(contents["images"]), contents["registry_image"]
        run.take_lock()
        cluster.join(self, run)
        registry = mirror_host.choose_registry(self, run)
        registry_access.require_free_ports(self, run)
        self._plan_pins(run, entries)
        for image in contents["images"]:
            run.images.append(PlannedImage(image["name"], image["digest"], image["platform"], image["config"], image["layers"]))
            mirror_host.locate(run, run.images[-1])

        needed = [*lacking, registry_image] if registry_image else lacking
        files = sorted({str(folder / blob_name(digest)) for image in needed for digest in bundles.carried(image)})
        return {
            **registry,
            "cluster": run.cluster,
            "changes_cluster": True,
            "needs_mirror": bool(contents["images"]),
            "images_file": mirror_host.list_in_file(run, contents["images"]),
            "blobs": str(folder / "blobs/sha256"),
            "files_to_copy": [] if run.check_mode or self._is_on_controller() else files,
            "copy_name": f"torchyard-bundle-{secrets.token_hex(6)}",
            "registry_image_digest": registry_image["digest"] if registry_image else None,
        }
