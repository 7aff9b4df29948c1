# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Lets playbooks ask which hosts play which part."""

from __future__ import annotations

from collections.abc import Callable

from ..plugin_utils._settings import inventory

DOCUMENTATION = r"""
name: _hosts
short_description: The hosts that play a part (private)
version_added: 1.0.0
description: Private to the collection's playbooks, and may change in any release.
author: Torchyard maintainers (!UNKNOWN)
positional: part
options:
  _input: {description: The inventory's groups., type: dict, required: true}
  part: {description: Which hosts., type: str, choices: [nodes, mirror], required: true}
"""

EXAMPLES = r"""
hosts: "{{ groups | torchyard.cluster._hosts('nodes') }}"
"""

RETURN = r"""
_value: {description: A host pattern., type: str}
"""


def hosts(groups: inventory.Groups, part: str) -> str:
    return inventory.node_pattern(groups) if part == "nodes" else inventory.mirror_host(groups)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str]]:
        return {"_hosts": hosts}
