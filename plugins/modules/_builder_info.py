#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _builder_info
short_description: Describe the builder for a bundle's request (private)
extends_documentation_fragment:
  - torchyard.cluster._private
  - torchyard.cluster._job
author: Torchyard maintainers (!UNKNOWN)
options:
  hub: {description: The shared folder., type: str, required: true}
  environments: {description: What the hub is to hold., type: dict, required: true}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._hub.builder_facts import read
from ..module_utils._module import JOB, Module

ARGUMENTS = {
    "hub": {"type": "str", "required": True},
    "environments": {"type": "dict", "required": True},
    **JOB,
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    params = module.params
    module.exit_json(changed=False, **module.perform_long(lambda: read(params["hub"], params["environments"])))


if __name__ == "__main__":
    main()
