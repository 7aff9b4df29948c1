#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# Only the documentation. The work is done on the controller, by plugins/action/_compare.py.

from __future__ import annotations

DOCUMENTATION = r"""
module: _compare
short_description: Compare the devices' rates (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  run: {description: The folder that _begin has returned., type: str, required: true}
  listed_pulls: {description: The variable in which nodes have registered their loop of pulls., type: str}
  pulls: {description: The variable in which nodes have registered their pull., type: str}
  switches: {description: The variable in which nodes have registered their switch., type: str}
  probes: {description: The variable in which nodes have registered their probe., type: str}
"""

EXAMPLES = r"""
# Used by the role torchyard.cluster.pytorch.
"""
