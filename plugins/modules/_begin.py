#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# Only the documentation. The work is done on the controller, by plugins/action/_begin.py.

from __future__ import annotations

DOCUMENTATION = r"""
module: _begin
short_description: Start one use of the role (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  earlier_run: {description: The variable in which this action is registered., type: str}
  settings: {description: The variable in which hosts have registered _settings., type: str}
  survey: {description: The variable in which nodes have registered node_info. Left out by flows that have no nodes., type: str}
  prepared: {description: The variable in which nodes have registered _prepare_node., type: str}
  versions:
    description: Which versions the run is about. Those that the settings name, the environments among them, or those that nodes have.
    type: str
    choices: [declared, environments, held]
    default: declared
  reports: {description: Whether the run writes the report files., type: bool, default: false}
"""

EXAMPLES = r"""
# Used by the role torchyard.cluster.pytorch.
"""
