#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _cluster_lock
short_description: Take, renew or release a cluster's run lock, and update its record (private)
extends_documentation_fragment:
  - torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  cluster: {description: The cluster's identity., type: str, required: true}
  storage: {description: 'The storage of our registry, or nothing if this host is a node.', type: str}
  lease: {description: The run that wants the lock., type: dict, required: true}
  ended: {description: The holders that are known to have ended., type: list, elements: dict, default: []}
  release: {description: Whether to give the lock up afterwards., type: bool, default: false}
  images: {description: Images to record as the cluster's., type: list, elements: str, default: []}
  nodes: {description: The images that each of these nodes needs., type: dict}
  holds: {description: The holds that each of these nodes has., type: dict}
  lock: {description: The lock file to keep a copy of., type: dict}
  imported: {description: What bundles have offered. It is stored with O(lock)., type: dict}
  withdrawn: {description: The names whose offers are outdated. They are stored with O(lock)., type: list, elements: str, default: []}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import Module
from ..module_utils._node.lock_host import visit

ARGUMENTS = {
    "cluster": {"type": "str", "required": True},
    "storage": {"type": "str"},
    "lease": {"type": "dict", "required": True},
    "ended": {"type": "list", "elements": "dict", "default": []},
    "release": {"type": "bool", "default": False},
    "images": {"type": "list", "elements": "str", "default": []},
    "nodes": {"type": "dict"},
    "holds": {"type": "dict"},
    "lock": {"type": "dict"},
    "imported": {"type": "dict"},
    "withdrawn": {"type": "list", "elements": "str", "default": []},
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    module.exit_json(**module.perform(lambda: visit(module.params, module.check_mode)))


if __name__ == "__main__":
    main()
