#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _activate
short_description: Switch a node to an image (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  deployment: {description: 'Image, engine and launch spec.', type: dict, required: true}
  launcher: {description: 'Path and text of each file of pytorch-run, unless the node has them.', type: dict}
  going_back: {description: Whether this is a rollback., type: bool, required: true}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import finish
from ..module_utils._node.activate import activate


def main() -> None:
    arguments = {
        "deployment": {"type": "dict", "required": True},
        "launcher": {"type": "dict"},
        "going_back": {"type": "bool", "required": True},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), activate, exclusive=True)


if __name__ == "__main__":
    main()
