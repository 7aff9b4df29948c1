# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes the module image_activate, with the files of pytorch-run."""

from __future__ import annotations

from ..module_utils._node.launcher import PYTHON_PLACEHOLDER
from ..plugin_utils._ansible.long_work import ProgressAction
from ..plugin_utils._payload import launcher_files


class ActionModule(ProgressAction):
    module = "image_activate"

    def files(self) -> dict[str, str]:
        return launcher_files(PYTHON_PLACEHOLDER)
