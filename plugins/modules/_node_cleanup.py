#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _node_cleanup
short_description: Remove old images, or all that we made, from a node (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  everything: {description: Whether to uninstall., type: bool, required: true}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import finish
from ..module_utils._node.cleanup import clean


def main() -> None:
    arguments = {
        "everything": {"type": "bool", "required": True},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), clean, exclusive=True)


if __name__ == "__main__":
    main()
