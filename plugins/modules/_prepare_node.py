#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _prepare_node
short_description: Install what a node lacks, and describe it as node_info does (private)
extends_documentation_fragment:
  - torchyard.cluster._private
  - torchyard.cluster._engine
  - torchyard.cluster._hardware
  - torchyard.cluster._job
author: Torchyard maintainers (!UNKNOWN)
options:
  other_engines: {description: As for node_info., type: list, elements: str, default: []}
  install_toolkit: {description: Install the vendor's container toolkit where it is missing., type: bool, default: false}
  install_pigz: {description: Install pigz where the engine would use it., type: bool, default: false}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import ENGINE, HARDWARE, JOB, Module, failure_keys
from ..module_utils._node.survey import Installs, Survey, survey

ARGUMENTS = {
    "install_toolkit": {"type": "bool", "default": False},
    "install_pigz": {"type": "bool", "default": False},
    "other_engines": {"type": "list", "elements": "str", "default": []},
    **ENGINE,
    **HARDWARE,
    **JOB,
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    installs = Installs(module.params["install_toolkit"], module.params["install_pigz"], module.check_mode)
    node = Survey(**module.perform_long(lambda: vars(survey(module.params, installs, other_engines=module.params["other_engines"]))))
    if node.failed:
        module.fail_json(**failure_keys(node.problems[0]), changed=node.changed, problems=node.problems, **node.facts)
    module.exit_json(changed=node.changed, problems=node.problems, **node.facts)


if __name__ == "__main__":
    main()
