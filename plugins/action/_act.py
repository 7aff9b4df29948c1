# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes the module _act, and gives up a host that does not answer."""

from __future__ import annotations

from ..plugin_utils._ansible.deadline import QuickAction

SECONDS = 4 * 30 + 7 * 10  # It asks Slurm four times at most, and Kubernetes seven times.


class ActionModule(QuickAction):
    module = "_act"

    def seconds(self) -> int:
        return SECONDS
