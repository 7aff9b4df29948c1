#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: _profile
short_description: Put the hub on a node's MODULEPATH (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  text: {description: The login script., type: str, required: true}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import finish
from ..module_utils._node.profile import announce


def main() -> None:
    arguments = {
        "text": {"type": "str", "required": True},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), announce, exclusive=True)


if __name__ == "__main__":
    main()
