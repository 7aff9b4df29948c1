#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# Only the documentation. The work is done on the controller, by plugins/action/_report_cleanup.py.

from __future__ import annotations

DOCUMENTATION = r"""
module: _report_cleanup
short_description: List what was removed (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  run: {description: The folder that _begin has returned., type: str, required: true}
  registry_cleanup: {description: The variable in which the registry's clean-up has been registered., type: str}
  replica_cleanups: {description: The variable in which the replicas' clean-ups have been registered., type: str}
  uninstall: {description: Whether this is an uninstall and not a prune., type: bool}
"""

EXAMPLES = r"""
# Used by the role torchyard.cluster.pytorch.
"""
