# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Tells the role's tasks what the fleet steps have decided."""

from __future__ import annotations

DOCUMENTATION = r"""
name: _orders
short_description: What the run needs next, or what one host is to do (private)
version_added: 1.1.0
description: Private to the collection's roles, and may change in any release.
author: Torchyard maintainers (!UNKNOWN)
options:
  _terms: {description: A host's name. Left out for the run as a whole.}
"""

EXAMPLES = r"""
when: lookup('torchyard.cluster._orders').needs.canaries
"""

RETURN = r"""
_raw: {description: The record ForRun or ForHost of plugin_utils/_fleet/handout.py., type: list, elements: dict}
"""

from ansible.plugins.lookup import LookupBase

from ..plugin_utils._ansible.flow_action import run_folder
from ..plugin_utils._ansible.variables import Variables
from ..plugin_utils._fleet import handout


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Variables | None = None, **_options: str) -> list[handout.ForRun | handout.ForHost]:
        return [handout.for_host(run_folder(), terms[0]) if terms else handout.for_run(run_folder())]
