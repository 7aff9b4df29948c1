#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _registry_cleanup
short_description: Remove a cluster's old images, or the cluster, from our registry (private)
extends_documentation_fragment:
  - torchyard.cluster._private
  - torchyard.cluster._job
author: Torchyard maintainers (!UNKNOWN)
options:
  cluster: {description: The cluster's identity., type: str, required: true}
  known: {description: 'The images that its lock file and nodes name, each as C(path@digest).', type: list, elements: str, default: []}
  keep: {description: The images that a prune keeps., type: list, elements: str, default: []}
  absent_nodes: {description: The nodes that were not surveyed., type: list, elements: str, default: []}
  uninstall: {description: Whether this is an uninstall and not a prune., type: bool, required: true}
  remove_data: {description: Whether an uninstall deletes the cluster's images., type: bool, default: false}
  storage: {description: The folder for images., type: str, required: true}
  push_port: {description: The port for pushes., type: int, required: true}
  image: {description: Distribution's image., type: str, required: true}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import JOB, Module
from ..module_utils._registry.cleanup import clean

ARGUMENTS = {
    "cluster": {"type": "str", "required": True},
    "known": {"type": "list", "elements": "str", "default": []},
    "keep": {"type": "list", "elements": "str", "default": []},
    "absent_nodes": {"type": "list", "elements": "str", "default": []},
    "uninstall": {"type": "bool", "required": True},
    "remove_data": {"type": "bool", "default": False},
    "storage": {"type": "str", "required": True},
    "push_port": {"type": "int", "required": True},
    "image": {"type": "str", "required": True},
    **JOB,
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    module.exit_json(**module.perform_long(lambda: clean(module.params, module.check_mode), exclusive=True))


if __name__ == "__main__":
    main()
