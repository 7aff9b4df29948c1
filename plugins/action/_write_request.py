# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writes request.json, from which bundle_export.yml makes a bundle for this site."""

from __future__ import annotations

from ..module_utils._problems import WARNING, Failure
from ..module_utils._system import fileio
from ..module_utils._system.reference import stored_as
from ..plugin_utils._fleet import mirror_host
from ..plugin_utils._fleet.mirror_host import RegistryContents
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import bundle_request, plans
from ..plugin_utils._settings.groups import RegistrySettings
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.records import NodeKind, WantedImage
from ..plugin_utils._state.run import Run


def _kinds(run: Run) -> list[NodeKind]:
    kinds = []
    for node in run.nodes.values():
        vendor, _problems = plans.assess(node)
        if vendor:
            kinds.append(bundle_request.kind_of(plans.target_of(node, vendor)))
    return kinds


class ActionModule(FleetStep):
    def step(self, run: Run) -> Outcome:
        locked = lock_file.load(run.state.lock_file) or {}
        listed = [*lock_file.images(locked), *lock_file.images(lock_file.load(run.state.imported_file) or {})]
        known = {stored_as(image["name"], image["digest"]): image for image in listed}
        contents: RegistryContents = {"present": [], "needs_image": False, "platform": ""}
        try:
            contents = mirror_host.registry_contents(self, list(known.values()), [])
        except Failure as failure:  # The bundle then brings everything.
            run.problems.append({**mirror_host.on_mirror_host(run, failure.problem), "severity": WARNING})

        registry_image: WantedImage | None = None
        if contents["needs_image"]:
            registry_image = {"name": self.settings.read(RegistrySettings).registry_image, "platform": contents["platform"]}
        kinds, present = _kinds(run), [image for key, image in known.items() if key in contents["present"]]
        if kinds and not run.check_mode:
            path = run.report_dir / "request.json"
            fileio.write(path, fileio.json_text(bundle_request.document(kinds, locked, present, registry_image)))
            run.notes += ["", f"Request for a bundle: {path}"]
        return {}
