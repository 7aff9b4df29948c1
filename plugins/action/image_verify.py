# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes the module image_verify, and gives up a host that stops answering."""

from __future__ import annotations

from ..plugin_utils._ansible.performing import PublicAction


class ActionModule(PublicAction):
    module = "image_verify"
    _supports_check_mode = False
