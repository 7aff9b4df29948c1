#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _hub_info
short_description: List what the hub offers (private)
extends_documentation_fragment:
  - torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  hub: {description: The shared folder., type: str, required: true}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._hub.contents import read
from ..module_utils._module import Module

ARGUMENTS = {"hub": {"type": "str", "required": True}}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    module.exit_json(changed=False, **module.perform(lambda: read(module.params["hub"])))


if __name__ == "__main__":
    main()
