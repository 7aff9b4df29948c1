#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _survey
short_description: Gather what planning needs to know of a node (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  engine: {description: 'An engine''s name, or V(auto).', type: str, required: true}
  engine_options: {description: 'The settings that engines take, such as a namespace.', type: dict, required: true}
  vendor: {description: Overrides detection., type: str}
  ignore_devices: {description: PCI addresses to overlook., type: list, elements: str, required: true}
  timeout: {description: Seconds for each vendor tool., type: int, required: true}
  install_toolkit: {description: Install the vendor's container toolkit where it is missing., type: bool, required: true}
  install_pigz: {description: Install pigz where the engine would use it., type: bool, required: true}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import finish
from ..module_utils._node.survey import survey


def main() -> None:
    arguments = {
        "engine": {"type": "str", "required": True},
        "engine_options": {"type": "dict", "required": True},
        "vendor": {"type": "str"},
        "ignore_devices": {"type": "list", "elements": "str", "required": True},
        "timeout": {"type": "int", "required": True},
        "install_toolkit": {"type": "bool", "required": True},
        "install_pigz": {"type": "bool", "required": True},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), survey)


if __name__ == "__main__":
    main()
