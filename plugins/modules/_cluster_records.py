#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _cluster_records
short_description: Read what our registry keeps of each cluster (private)
extends_documentation_fragment:
  - torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  storage: {description: The folder for images., type: str, required: true}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import Module
from ..module_utils._registry.ownership import ledger_of

ARGUMENTS = {"storage": {"type": "str", "required": True}}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    module.exit_json(changed=False, records=module.perform(ledger_of(module.params["storage"]).readable))


if __name__ == "__main__":
    main()
