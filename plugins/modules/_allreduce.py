#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _allreduce
short_description: Take part in an all-reduce across nodes (private)
extends_documentation_fragment:
  - torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  job: {description: 'Names the work, so that a later call waits for the same work.', type: str, required: true}
  wait: {description: Seconds to wait for its result. 0 only starts it., type: int, default: 0}
  timeout: {description: 'Seconds to join, and again for the test.', type: int, required: true}
  deployment: {description: 'Image, engine and launch spec.', type: dict, required: true}
  user: {description: The user to run as., type: str}
  place: {description: This node's rank and the first rank's address., type: dict, required: true}
  files: {description: The test's files. The action sets them., type: dict}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import JOB, Module, Unfinished
from ..module_utils._node.allreduce import across_nodes

ARGUMENTS = {
    **JOB,
    "job": {"type": "str", "required": True},
    "timeout": {"type": "int", "required": True},
    "deployment": {"type": "dict", "required": True},
    "user": {"type": "str"},
    "place": {"type": "dict", "required": True},
    "files": {"type": "dict"},
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    if module.check_mode:
        module.exit_json(changed=False, result=None)
    answer = module.attend(lambda: across_nodes(module.params))
    module.exit_json(changed=False, result=None if isinstance(answer, Unfinished) else answer)


if __name__ == "__main__":
    main()
