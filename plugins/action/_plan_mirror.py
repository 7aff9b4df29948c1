# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Selects and resolves the images that the settings name, for a registry that is filled before any node exists."""

from __future__ import annotations

import functools

from ..plugin_utils._fleet import cluster, mirror_host, record, registry_access, replicas, succession
from ..plugin_utils._fleet.mirror_host import Fetcher, MirrorPlan
from ..plugin_utils._fleet.run_wide import require_known_versions
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning import selection
from ..plugin_utils._settings.groups import MirrorSettings, SourceSettings
from ..plugin_utils._state.run import Run


class ActionModule(FleetStep):
    def step(self, run: Run) -> MirrorPlan:
        run.take_lock()
        require_known_versions(self, run)
        cluster.join(self, run)
        run.lock = succession.settled(self, run, run.lock)
        record.consult(self, run, is_update=bool(self.settings.read(SourceSettings).update))
        registry, settings = mirror_host.choose_registry(self, run), self.settings.read(MirrorSettings)
        run.replicas = replicas.of_inventory(self, run)
        registry_access.require_free_ports(self, run)
        fetcher = Fetcher(self, run)
        for version, wanted in selection.by_version(settings, self.settings.versions(), self.settings.value("default_version")).items():
            resolver = fetcher.resolver(version, version == self.settings.value("default_version"))
            images, problems = resolver.settle(functools.partial(selection.from_settings, wanted, resolver))
            run.images, run.pins[version] = selection.distinct([*run.images, *images]), resolver.pins
            run.problems += [each for each in problems if each not in run.problems]
        for image in run.images:
            if image.digest:
                mirror_host.locate(run, image)
        return {
            **registry,
            **failed_if(run.problems),
            **mirror_host.images_to_mirror(run),
            "changed": fetcher.changed,
            "has_replicas": bool(run.replicas),
            "changes_cluster": bool(run.images) and (run.has_new_pins or cluster.is_unsettled(run)),
        }
