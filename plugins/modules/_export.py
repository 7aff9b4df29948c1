#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _export
short_description: Download images into an OCI image layout (private)
extends_documentation_fragment:
  - torchyard.cluster._private
  - torchyard.cluster._sources
  - torchyard.cluster._job
author: Torchyard maintainers (!UNKNOWN)
options:
  folder: {description: The layout., type: str, required: true}
  images: {description: 'What to download, each with its name, digest and layers.', type: list, elements: dict, required: true}
  leave_out: {description: Digests of layers to drop., type: list, elements: str, default: []}
  timeout: {description: Seconds for one transfer., type: int, required: true}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import JOB, SOURCES, Module
from ..module_utils._registry.export import export

ARGUMENTS = {
    "folder": {"type": "str", "required": True},
    "images": {"type": "list", "elements": "dict", "required": True},
    "leave_out": {"type": "list", "elements": "str", "default": []},
    "timeout": {"type": "int", "required": True},
    **SOURCES,
    **JOB,
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    module.exit_json(changed=module.perform_long(lambda: export(module.params, module.check_mode)))


if __name__ == "__main__":
    main()
