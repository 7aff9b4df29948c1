#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# Only the documentation. The work is done on the controller, by plugins/action/_node.py.

from __future__ import annotations

DOCUMENTATION = r"""
module: _node
short_description: Execute a module with the options that the fleet's steps have chosen (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  module: {description: The module's short name., type: str, required: true}
  only_start: {description: Leave the waiting to a later task., type: bool, default: false}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""
