#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _verify
short_description: Run the probe on every device (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  deployment: {description: 'Image, engine and launch spec.', type: dict, required: true}
  payload: {description: The probe's files., type: dict, required: true}
  level: {description: How deep to test., type: str, required: true, choices: [smoke, full]}
  timeout: {description: Seconds for each device., type: int, required: true}
  only: {description: The devices to test; all if left out., type: list, elements: str}
  fallback: {description: 'The active image, on which devices that fail are tried again.', type: dict}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import finish
from ..module_utils._node.verify import verify


def main() -> None:
    arguments = {
        "deployment": {"type": "dict", "required": True},
        "payload": {"type": "dict", "required": True},
        "level": {"type": "str", "required": True, "choices": ["smoke", "full"]},
        "timeout": {"type": "int", "required": True},
        "only": {"type": "list", "elements": "str"},
        "fallback": {"type": "dict"},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), verify)


if __name__ == "__main__":
    main()
