#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: _hub_files
short_description: Write and remove files in the hub (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  hub: {description: The shared folder., type: str, required: true}
  files: {description: 'What to write, in order.', type: list, elements: dict, required: true}
  remove: {description: What to remove., type: list, elements: str, required: true}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._hub.contents import write
from ..module_utils._module import finish


def main() -> None:
    arguments = {
        "hub": {"type": "str", "required": True},
        "files": {"type": "list", "elements": "dict", "required": True},
        "remove": {"type": "list", "elements": "str", "required": True},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), write)


if __name__ == "__main__":
    main()
