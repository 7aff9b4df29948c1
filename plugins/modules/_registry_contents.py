#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _registry_contents
short_description: Find what the mirror host already has (private)
extends_documentation_fragment:
  - torchyard.cluster._private
  - torchyard.cluster._endpoint
  - torchyard.cluster._job
author: Torchyard maintainers (!UNKNOWN)
options:
  images: {description: The images to look for., type: list, elements: dict, default: []}
  donors: {description: 'More images, of which only the path and digest are known.', type: list, elements: dict, default: []}
  registry:
    description: The registry to look in. If left out, our own on this host.
  image: {description: Distribution's image., type: str, required: true}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import ENDPOINT, JOB, Module
from ..module_utils._registry.contents import contents

ARGUMENTS = {
    "images": {"type": "list", "elements": "dict", "default": []},
    "donors": {"type": "list", "elements": "dict", "default": []},
    "registry": {"type": "dict", "options": ENDPOINT},
    "image": {"type": "str", "required": True},
    **JOB,
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    module.exit_json(changed=False, **module.perform_long(lambda: contents(module.params)))


if __name__ == "__main__":
    main()
