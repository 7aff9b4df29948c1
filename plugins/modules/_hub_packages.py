#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _hub_packages
short_description: Make room in the hub for a bundle's packages (private)
extends_documentation_fragment:
  - torchyard.cluster._private
  - torchyard.cluster._job
author: Torchyard maintainers (!UNKNOWN)
options:
  hub: {description: The shared folder., type: str, required: true}
  cluster: {description: Whose they are., type: str, required: true}
  packages: {description: 'The packages, as a lock has them.', type: list, elements: dict, required: true}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._hub.package_store import expect
from ..module_utils._module import JOB, Module

ARGUMENTS = {
    "hub": {"type": "str", "required": True},
    "cluster": {"type": "str", "required": True},
    "packages": {"type": "list", "elements": "dict", "required": True},
    **JOB,
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    params = module.params
    module.exit_json(**module.perform_long(lambda: expect(module.check_mode, params["hub"], params["cluster"], params["packages"])))


if __name__ == "__main__":
    main()
