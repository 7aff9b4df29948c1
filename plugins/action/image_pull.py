# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes the module image_pull, and shows its progress."""

from __future__ import annotations

import dataclasses

from ..plugin_utils._ansible.deadline import seconds_in
from ..plugin_utils._ansible.long_work import Pace, ProgressAction

AROUND_THE_PULL = 600  # seconds for the engine's other commands, and for earlier work on the host to end


class ActionModule(ProgressAction):
    module = "image_pull"

    def pace(self) -> Pace:
        usual, attempts = super().pace(), seconds_in(self._task.args, "retries", 3) + 1
        return dataclasses.replace(usual, total=attempts * usual.timeout + AROUND_THE_PULL)
