#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# Only the documentation. The work is done on the controller, by plugins/action/_fleet.py.

from __future__ import annotations

DOCUMENTATION = r"""
module: _fleet
short_description: Take one step for the whole fleet (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  step: {description: 'A function in plugin_utils/_steps, as C(file.function). It gets any further option.', type: str, required: true}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""
