# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Lets Ansible enter the role for any of its tags."""

from __future__ import annotations

from collections.abc import Callable

from ..plugin_utils._settings import tags

DOCUMENTATION = r"""
name: _tags
short_description: The tag with which Ansible enters the role (private)
version_added: 1.1.0
description: Private to the collection's roles, and may change in any release.
author: Torchyard maintainers (!UNKNOWN)
positional: skipped
options:
  _input: {description: The variable C(ansible_run_tags)., type: list, elements: str, required: true}
  skipped: {description: The variable C(ansible_skip_tags)., type: list, elements: str, required: true}
"""

EXAMPLES = r"""
tags: ["{{ ansible_run_tags | torchyard.cluster._tags(ansible_skip_tags) }}"]
"""

RETURN = r"""
_value: {description: "One of the role's tags that is asked for, or else C(untagged).", type: str}
"""


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str]]:
        return {"_tags": tags.of_the_role}
