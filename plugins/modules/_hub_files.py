#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _hub_files
short_description: Write and remove files in the hub (private)
extends_documentation_fragment:
  - torchyard.cluster._private
  - torchyard.cluster._job
author: Torchyard maintainers (!UNKNOWN)
options:
  hub: {description: The shared folder., type: str, required: true}
  cluster: {description: Whose the files are., type: str, required: true}
  files: {description: 'What to write, in order.', type: list, elements: dict, required: true}
  remove: {description: What to remove., type: list, elements: str, required: true}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._hub.contents import write
from ..module_utils._module import JOB, Module

ARGUMENTS = {
    "hub": {"type": "str", "required": True},
    "cluster": {"type": "str", "required": True},
    "files": {"type": "list", "elements": "dict", "required": True},
    "remove": {"type": "list", "elements": "str", "required": True},
    **JOB,
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    params, check = module.params, module.check_mode
    module.exit_json(**module.perform_long(lambda: write(check, params["hub"], params["cluster"], params["files"], params["remove"])))


if __name__ == "__main__":
    main()
