#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: _sif
short_description: Convert images to SIF files in the hub (private)
extends_documentation_fragment: [torchyard.cluster._private, torchyard.cluster._job]
author: Torchyard maintainers (!UNKNOWN)
options:
  hub: {description: The shared folder., type: str, required: true}
  images: {description: What the hub must hold., type: dict, required: true}
  registry:
    description: The registry that has the images.
    type: dict
    required: true
    suboptions:
      address: {description: 'C([http://]host[:port][/prefix]).', type: str, required: true}
      ca: {description: 'Its CA, as PEM text.', type: str}
      cert_dir: {description: A folder with its CA and a client certificate., type: str}
      auth: {description: 'C(user:password), in base64.', type: str}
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
  scripts: {description: The scripts that run in a build., type: dict, required: true}
  options: {description: 'Temporary folder, timeout and the like.', type: dict, required: true}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._hub.sif import convert
from ..module_utils._module import ENDPOINT, JOB, PACKAGE_SOURCES, finish


def main() -> None:
    arguments = {
        **JOB,
        "hub": {"type": "str", "required": True},
        "images": {"type": "dict", "required": True},
        "registry": {"type": "dict", "required": True, "options": ENDPOINT},
        "sources": {"type": "dict", "required": True, "options": PACKAGE_SOURCES},
        "scripts": {"type": "dict", "required": True},
        "options": {"type": "dict", "required": True},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), convert)


if __name__ == "__main__":
    main()
