# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Records a bundle's packages as ours in the hub, and lists those that are to be copied there."""

from __future__ import annotations

from typing import TypedDict

from ..module_utils._hub import layout
from ..module_utils._problems import Failure
from ..module_utils._system import fileio
from ..plugin_utils._fleet import imported_packages
from ..plugin_utils._fleet.bundle_folder import bundle_folder
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._settings.groups import BundleSettings, TransferSettings
from ..plugin_utils._state import bundles, lock_file
from ..plugin_utils._state.run import Run


class FileToCopy(TypedDict):
    source: str  # on the controller
    target: str  # on the builder


class Planned(Outcome, total=False):
    to_copy: list[FileToCopy]
    timeout: int


class ActionModule(FleetStep):
    def _remember_hub(self, run: Run) -> None:
        """Keep the identity under which the packages are recorded, and where they are, so that a clean-up finds them."""
        stored = lock_file.read(run.state.lock_file)
        if not (run.hub or "").startswith("~") and not (stored and stored["cluster"]):
            lock_file.write(run.state.lock_file, run.lock, run.check_mode)
        if not run.state.hub_file.exists():
            fileio.write_users_file(run.state.hub_file, layout.text({"hub": run.hub, "builder": run.builder}), run.check_mode)

    def step(self, run: Run) -> Planned:
        contents, blobs = imported_packages.load(run), bundle_folder(self.settings.read(BundleSettings)) / "blobs/sha256"
        self._remember_hub(run)
        answer = imported_packages.ask_hub(self, run, contents)
        lacking = answer["lacking"]
        for package in bundles.all_packages(contents):
            if package["sha256"] in lacking and not bundles.carries(contents, package):
                remedy = "Import the earlier bundle first, or run survey.yml and export again."
                raise Failure("bad_bundle", f"The bundle builds on {package['file']}, which the hub does not have", remedy)
        to_copy: list[FileToCopy] = [{"source": str(blobs / checksum), "target": target} for checksum, target in lacking.items()]
        return {
            "changed": answer["changed"] or bool(lacking),
            "to_copy": [] if run.check_mode else to_copy,
            "timeout": self.settings.read(TransferSettings).transfer_timeout,
        }
