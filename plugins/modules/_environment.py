#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _environment
short_description: Build conda environments or venvs in the hub (private)
extends_documentation_fragment:
  - torchyard.cluster._private
  - torchyard.cluster._packages
  - torchyard.cluster._job
author: Torchyard maintainers (!UNKNOWN)
options:
  environments: {description: What the hub must hold., type: dict, required: true}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._hub.environment import EnvironmentResults, build
from ..module_utils._module import JOB, PACKAGE_SOURCES, Module

ARGUMENTS = {
    "hub": {"type": "str", "required": True},
    "environments": {"type": "dict", "required": True},
    "sources": {"type": "dict", "required": True, "options": PACKAGE_SOURCES},
    "scripts": {"type": "dict", "required": True},
    "options": {"type": "dict", "required": True},
    **JOB,
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    params, check = module.params, module.check_mode

    def work() -> EnvironmentResults:
        return build(check, params["hub"], params["environments"], params["sources"], params["scripts"], params["options"])

    module.exit_json(**module.perform_long(work))


if __name__ == "__main__":
    main()
