#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _export_packages
short_description: Download an environment's packages into a bundle (private)
extends_documentation_fragment:
  - torchyard.cluster._private
  - torchyard.cluster._job
author: Torchyard maintainers (!UNKNOWN)
options:
  blobs: {description: The bundle's folder of files., type: path, required: true}
  environment: {description: 'Its recipe, and the builder that it is for.', type: dict, required: true}
  leave_out: {description: Checksums of packages to drop., type: list, elements: str, default: []}
  timeout: {description: Seconds for one command., type: int, required: true}
  sources:
    description: Where packages come from.
    type: dict
    required: true
    suboptions:
      channels: {description: conda's channels., type: list, elements: str}
      conda_program: {description: The solver to use., type: str}
      pip: {description: The variables that name pip's index and wheel folder., type: dict}
      proxy: {description: A proxy's URL., type: str}
      no_proxy: {description: Hosts that go around it., type: str}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from pathlib import Path

from ..module_utils._hub.downloading import download
from ..module_utils._hub.environment_records import EnvironmentLock
from ..module_utils._module import JOB, PACKAGE_SOURCES, Module

ARGUMENTS = {
    "blobs": {"type": "path", "required": True},
    "environment": {"type": "dict", "required": True},
    "leave_out": {"type": "list", "elements": "str", "default": []},
    "timeout": {"type": "int", "required": True},
    "sources": {"type": "dict", "required": True, "options": PACKAGE_SOURCES},
    **JOB,
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    params = module.params

    def work() -> EnvironmentLock:
        return download(params["environment"], params["sources"], Path(params["blobs"]), params["leave_out"], params["timeout"])

    module.exit_json(changed=True, lock=None if module.check_mode else module.perform_long(work))


if __name__ == "__main__":
    main()
