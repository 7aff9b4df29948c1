# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes the module image_verify, with the probe's files."""

from __future__ import annotations

from ..module_utils._system.probing import GRACE, longest
from ..plugin_utils._ansible.deadline import seconds_in
from ..plugin_utils._ansible.long_work import Pace, ProgressAction
from ..plugin_utils._payload import container_files

MOST_RUNS = 5  # the probe, its repeats that find what is to blame, and the all-reduce


class ActionModule(ProgressAction):
    _supports_check_mode = False
    module = "image_verify"

    def files(self) -> dict[str, str]:
        return container_files()

    def pace(self) -> Pace:
        arguments = self._task.args
        timeout = max(1, seconds_in(arguments, "timeout", 300))
        queueing = seconds_in(arguments, "slurm_wait", 600) if arguments.get("through") == "slurm" else 0
        each_run = int(longest(timeout, seconds_in(arguments, "burn_in", 0), bool(arguments.get("load_neighbours"))))
        images = 1 + len(arguments.get("versions") or {})
        return Pace(timeout=timeout, total=images * MOST_RUNS * (each_run + GRACE + queueing), first_wait=images * timeout)
