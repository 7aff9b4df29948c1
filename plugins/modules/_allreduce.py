#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _allreduce
short_description: Take part in an all-reduce across nodes (private)
extends_documentation_fragment: [torchyard.cluster._private, torchyard.cluster._job]
author: Torchyard maintainers (!UNKNOWN)
options:
  timeout: {description: 'Seconds to join, and again for the test.', type: int, required: true}
  deployment: {description: 'Image, engine and launch spec.', type: dict, required: true}
  payload: {description: The test's files., type: dict, required: true}
  place: {description: This node's rank and the first rank's address., type: dict, required: true}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import JOB, finish
from ..module_utils._node.allreduce import across_nodes


def main() -> None:
    arguments = {
        **JOB,
        "timeout": {"type": "int", "required": True},
        "deployment": {"type": "dict", "required": True},
        "payload": {"type": "dict", "required": True},
        "place": {"type": "dict", "required": True},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), across_nodes)


if __name__ == "__main__":
    main()
