#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# Only the documentation. The work is done on the controller, by plugins/action/_judge_groups.py.

from __future__ import annotations

DOCUMENTATION = r"""
module: _judge_groups
short_description: Judge the all-reduce (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  run: {description: The folder that _begin has returned., type: str, required: true}
  started: {description: The variable in which nodes have registered the start of the all-reduce., type: str}
  waited: {description: The variable in which nodes have registered its end., type: str}
"""

EXAMPLES = r"""
# Used by the role torchyard.cluster.pytorch.
"""
