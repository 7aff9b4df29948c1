#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _stage
short_description: Run one stage of a Torchyard flow (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  name: {description: The stage. Any other option is passed on to it., type: str, required: true}
"""

EXAMPLES = r"""
- name: Pull the image by digest
  torchyard.cluster._stage:
    name: pull
"""
