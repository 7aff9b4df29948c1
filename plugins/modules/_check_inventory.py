#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# Only the documentation. The work is done on the controller, by plugins/action/_check_inventory.py.

from __future__ import annotations

DOCUMENTATION = r"""
module: _check_inventory
short_description: Make sure that there is a node to work on (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  reports: {description: Whether the run writes the report files., type: bool, default: false}
"""

EXAMPLES = r"""
# Used by playbooks/shared/guard.yml.
"""
