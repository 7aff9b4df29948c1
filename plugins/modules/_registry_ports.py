#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _registry_ports
short_description: Fail if another program has a port of our registry (private)
extends_documentation_fragment:
  - torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  address: {description: The name under which nodes reach this host., type: str, required: true}
  port: {description: The port that nodes pull from., type: int, required: true}
  push_port: {description: The port for pushes., type: int, required: true}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import Module
from ..module_utils._registry import ports

ARGUMENTS = {
    "address": {"type": "str", "required": True},
    "port": {"type": "int", "required": True},
    "push_port": {"type": "int", "required": True},
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    if not ports.orphans():  # Only the module registry can tell then, once it has stopped them.
        module.perform(lambda: ports.require_free(module.params["port"], module.params["push_port"], module.params["address"]))
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
