# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Works out the table of what the registry holds, the notes of an import, and the verdict."""

from __future__ import annotations

from ..plugin_utils._fleet.closing import ClosingStep
from ..plugin_utils._report import tables, text
from ..plugin_utils._state.run import Run


class ActionModule(ClosingStep):
    def summarise(self, run: Run) -> list[str]:
        if run.notes and not run.images:  # a bundle of environments alone
            return run.notes + text.problem_lines({}, run.problems)
        return tables.mirrored(run) + (["", *run.notes] if run.notes else [])
