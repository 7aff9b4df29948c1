#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _sif
short_description: Convert images to SIF files in the hub (private)
extends_documentation_fragment:
  - torchyard.cluster._private
  - torchyard.cluster._packages
  - torchyard.cluster._endpoint
  - torchyard.cluster._job
author: Torchyard maintainers (!UNKNOWN)
options:
  images: {description: What the hub must hold., type: dict, required: true}
  registry:
    description: The registry that has the images.
    required: true
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._hub.sif import SifResults, convert
from ..module_utils._module import ENDPOINT, JOB, PACKAGE_SOURCES, Module
from ..module_utils._registry.endpoints import endpoint_at

ARGUMENTS = {
    "hub": {"type": "str", "required": True},
    "images": {"type": "dict", "required": True},
    "registry": {"type": "dict", "required": True, "options": ENDPOINT},
    "sources": {"type": "dict", "required": True, "options": PACKAGE_SOURCES},
    "scripts": {"type": "dict", "required": True},
    "options": {"type": "dict", "required": True},
    **JOB,
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    params, check = module.params, module.check_mode

    def work() -> SifResults:
        registry = endpoint_at(params["registry"]["address"], params["registry"], "registry")
        return convert(check, params["hub"], params["images"], registry, params["sources"], params["scripts"], params["options"])

    module.exit_json(**module.perform_long(work))


if __name__ == "__main__":
    main()
