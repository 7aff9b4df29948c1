#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# Only the documentation. The work is done on the controller, by plugins/action/_settings.py.

from __future__ import annotations

DOCUMENTATION = r"""
module: _settings
short_description: Check a host's settings (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  last_run: {description: The folder of this host's last use of the role., type: str, required: true}
"""

EXAMPLES = r"""
# Used by the role torchyard.cluster.pytorch.
"""
