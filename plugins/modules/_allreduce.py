#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _allreduce
short_description: Take part in an all-reduce across nodes (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  token: {description: Names this test., type: str, required: true}
  timeout: {description: Seconds to wait for the other nodes., type: int, required: true}
  deployment: {description: Starts the test in the background. Without it the module waits for the result., type: dict}
  payload: {description: The test's files., type: dict}
  place: {description: This node's rank and where the nodes meet., type: dict}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import finish
from ..module_utils._node.allreduce import across_nodes


def main() -> None:
    arguments = {
        "token": {"type": "str", "required": True, "no_log": False},
        "timeout": {"type": "int", "required": True},
        "deployment": {"type": "dict"},
        "payload": {"type": "dict"},
        "place": {"type": "dict"},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), across_nodes)


if __name__ == "__main__":
    main()
