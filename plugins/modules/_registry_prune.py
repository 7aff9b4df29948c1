#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _registry_prune
short_description: Remove old images from our registry (private)
extends_documentation_fragment:
  - torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  keep: {description: 'The images to keep, each as C(path@digest).', type: list, elements: str, required: true}
  storage: {description: The folder for images., type: str, required: true}
  push_port: {description: The port for pushes., type: int, required: true}
  image: {description: Distribution's image., type: str, required: true}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import Module
from ..module_utils._registry.cleanup import prune

ARGUMENTS = {
    "keep": {"type": "list", "elements": "str", "required": True},
    "storage": {"type": "str", "required": True},
    "push_port": {"type": "int", "required": True},
    "image": {"type": "str", "required": True},
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    module.exit_json(**module.perform(lambda: prune(module.params, module.check_mode), exclusive=True))


if __name__ == "__main__":
    main()
