# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes the module image_activate, with the files of pytorch-run."""

from __future__ import annotations

import dataclasses

from ..module_utils._node.launcher import PYTHON_PLACEHOLDER
from ..plugin_utils._ansible.long_work import Pace, ProgressAction
from ..plugin_utils._payload import launcher_files

USUAL_SECONDS = 60  # at most. Each question for its progress would send all the files again.


class ActionModule(ProgressAction):
    module = "image_activate"

    def files(self) -> dict[str, str]:
        return launcher_files(PYTHON_PLACEHOLDER)

    def pace(self) -> Pace:
        return dataclasses.replace(super().pace(), first_wait=USUAL_SECONDS)
