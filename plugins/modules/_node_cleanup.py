#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _node_cleanup
short_description: Remove old images, or all that we made, from a node (private)
extends_documentation_fragment:
  - torchyard.cluster._private
  - torchyard.cluster._job
author: Torchyard maintainers (!UNKNOWN)
options:
  everything: {description: Whether to uninstall., type: bool, required: true}
  declared: {description: The versions that the settings name., type: list, elements: str, default: []}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import JOB, Module, failure_keys
from ..module_utils._node.cleanup import clean
from ..module_utils._problems import errors

ARGUMENTS = {"everything": {"type": "bool", "required": True}, "declared": {"type": "list", "elements": "str", "default": []}, **JOB}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    result = module.perform_long(lambda: clean(module.params["everything"], module.check_mode, module.params["declared"]), exclusive=True)
    if errors(result["problems"]):
        module.fail_json(**failure_keys(errors(result["problems"])[0]), **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
