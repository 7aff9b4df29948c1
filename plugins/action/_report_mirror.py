# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Works out the table of what the registry holds, and the verdict."""

from __future__ import annotations

from ..plugin_utils._fleet.closing import ClosingStep
from ..plugin_utils._report import tables
from ..plugin_utils._state.run import Run


class ActionModule(ClosingStep):
    def summarise(self, run: Run) -> list[str]:
        return tables.mirrored(run)
