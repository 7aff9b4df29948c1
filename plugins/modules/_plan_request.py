#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# Only the documentation. The work is done on the controller, by plugins/action/_plan_request.py.

from __future__ import annotations

DOCUMENTATION = r"""
module: _plan_request
short_description: List the environments that a site needs (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  run: {description: The folder that _begin has returned., type: str, required: true}
"""

EXAMPLES = r"""
# Used by the role torchyard.cluster.pytorch.
"""
