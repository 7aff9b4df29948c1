#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _act
short_description: Drain, resume or label a node, and write its metrics (private)
extends_documentation_fragment:
  - torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  check: {description: 'The tests that ran, what they found, and the devices.', type: dict, required: true}
  metrics_dir: {description: The folder for the metrics. Without it none are written., type: str}
  drain: {description: Whether to drain and resume., type: bool, default: false}
  drain_limit: {description: The share of the scheduler's nodes that may be drained by us at once., type: float, default: 0.1}
  counted: {description: 'How many nodes the controller knows to be C(drained), and their C(total).', type: dict}
  node_label: {description: The key of the label in Kubernetes. Without it none is set., type: str}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import Module
from ..module_utils._monitoring.acting import act
from ..module_utils._monitoring.settings import CheckSettings

ARGUMENTS = {
    "check": {"type": "dict", "required": True},
    "metrics_dir": {"type": "str"},
    "drain": {"type": "bool", "default": False},
    "drain_limit": {"type": "float", "default": 0.1},
    "counted": {"type": "dict"},
    "node_label": {"type": "str"},
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    params = module.params
    settings = CheckSettings(
        metrics_dir=params["metrics_dir"] or "",
        drain=params["drain"],
        drain_limit=params["drain_limit"],
        node_label=params["node_label"] or "",
    )
    module.exit_json(**module.perform(lambda: act(params["check"], settings, module.check_mode, params["counted"])))


if __name__ == "__main__":
    main()
