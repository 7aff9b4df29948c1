# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes the module image_verify, with the probe's files."""

from __future__ import annotations

from ..plugin_utils._ansible.with_files import FilesAction
from ..plugin_utils._payload import container_files


class ActionModule(FilesAction):
    _supports_check_mode = False
    module = "image_verify"

    def files(self) -> dict[str, str]:
        return container_files()
