#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# Only the documentation. The work is done on the controller, by plugins/action/_survey.py.

from __future__ import annotations

DOCUMENTATION = r"""
module: _survey
short_description: Check a host's settings, and survey it (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  visits: {description: Whether to survey the host too., type: bool, default: true}
  installs: {description: Whether to install what it lacks and its settings ask for., type: bool, default: false}
  engine_setting: {description: The setting that names its engine., type: str, default: engine}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""
