# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Gives a node's tasks its own part of the fleet's plan."""

from __future__ import annotations

DOCUMENTATION = r"""
name: _orders
short_description: What the fleet steps have told this node to do next (private)
version_added: 1.1.0
description: Private to the collection's roles, and may change in any release.
author: Torchyard maintainers (!UNKNOWN)
options:
  _terms: {description: The folder that the action _begin has returned., required: true}
"""

EXAMPLES = r"""
image: "{{ lookup('torchyard.cluster._orders', __pytorch_run.folder).pull.name }}"
"""

RETURN = r"""
_raw: {description: The record Orders of plugin_utils/_fleet/handout.py., type: list, elements: dict}
"""

from pathlib import Path

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ..plugin_utils._ansible.variables import OUT_OF_ORDER, Variables
from ..plugin_utils._fleet import handout


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Variables | None = None, **_options: str) -> list[handout.Orders]:
        if not terms[0] or not Path(terms[0]).is_dir():
            raise AnsibleError(OUT_OF_ORDER)
        return [handout.read(Path(terms[0]), (variables or {})["inventory_hostname"])]
