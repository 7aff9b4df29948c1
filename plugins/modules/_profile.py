#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _profile
short_description: Put the hub on a node's MODULEPATH (private)
extends_documentation_fragment:
  - torchyard.cluster._private
  - torchyard.cluster._job
author: Torchyard maintainers (!UNKNOWN)
options:
  text: {description: The login script., type: str, required: true}
  membership: {description: The node's cluster., type: dict}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import JOB, Module
from ..module_utils._node.profile import write_profile

ARGUMENTS = {"text": {"type": "str", "required": True}, "membership": {"type": "dict"}, **JOB}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    changed = module.perform_long(
        lambda: write_profile(module.params["text"], module.params["membership"], module.check_mode), exclusive=True
    )
    module.exit_json(changed=changed)


if __name__ == "__main__":
    main()
