#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _registry_cleanup
short_description: Prune or remove our registry (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  keep: {description: 'The images to keep. If left out, the registry itself is removed.', type: list, elements: str}
  storage: {description: The folder for images., type: str, required: true}
  push_port: {description: The port for pushes., type: int, required: true}
  image: {description: Distribution's image., type: str, required: true}
  remove_data: {description: Remove the images along with the registry., type: bool, required: true}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import finish
from ..module_utils._registry.cleanup import clean


def main() -> None:
    arguments = {
        "keep": {"type": "list", "elements": "str"},
        "storage": {"type": "str", "required": True},
        "push_port": {"type": "int", "required": True},
        "image": {"type": "str", "required": True},
        "remove_data": {"type": "bool", "required": True},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), clean, exclusive=True)


if __name__ == "__main__":
    main()
