#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# Only the documentation. The work is done on the controller, by plugins/action/_plan_registry_cleanup.py.

from __future__ import annotations

DOCUMENTATION = r"""
module: _plan_registry_cleanup
short_description: Decide what the registry keeps (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  run: {description: The folder that _begin has returned., type: str, required: true}
  cleanups: {description: The variable in which nodes have registered their clean-up., type: str}
  uninstall: {description: Whether this is an uninstall and not a prune., type: bool, required: true}
"""

EXAMPLES = r"""
# Used by the role torchyard.cluster.pytorch.
"""
