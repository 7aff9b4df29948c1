#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _export
short_description: Download images into an OCI image layout (private)
extends_documentation_fragment: [torchyard.cluster._private, torchyard.cluster._job]
author: Torchyard maintainers (!UNKNOWN)
options:
  folder: {description: The layout., type: str, required: true}
  images:
    description: What to download.
    type: list
    elements: dict
    required: true
    suboptions:
      name: {description: The full name., type: str, required: true}
      digest: {description: The manifest's digest., type: str, required: true}
      layers: {description: Digest and size of each layer., type: list, elements: dict, required: true}
      sources:
        description: Where to look for it, in order.
        type: list
        required: true
        elements: dict
        suboptions:
          address: {description: 'C([http://]host[:port][/prefix]).', type: str}
          ca: {description: 'Its CA, as PEM text.', type: str}
          cert_dir: {description: A folder with its CA and a client certificate., type: str}
          auth: {description: 'C(user:password), in base64.', type: str}
          repository: {description: The image's path in that registry., type: str}
          proxy: {description: A proxy's URL., type: str}
          no_proxy: {description: Hosts that go around it., type: str}
          blobs: {description: 'A folder of blobs, in place of a registry.', type: str}
          digest: {description: The manifest among those blobs., type: str}
  leave_out: {description: Digests of layers to drop., type: list, elements: str, required: true}
  timeout: {description: Seconds for one transfer., type: int, required: true}
  retries: {description: Further attempts after a passing fault., type: int, required: true}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import JOB, SOURCE, finish
from ..module_utils._registry.export import export


def main() -> None:
    arguments = {
        **JOB,
        "folder": {"type": "str", "required": True},
        "images": {
            "type": "list",
            "elements": "dict",
            "required": True,
            "options": {
                "name": {"type": "str", "required": True},
                "digest": {"type": "str", "required": True},
                "layers": {"type": "list", "elements": "dict", "required": True},
                "sources": {"type": "list", "required": True, "elements": "dict", "options": SOURCE},
            },
        },
        "leave_out": {"type": "list", "elements": "str", "required": True},
        "timeout": {"type": "int", "required": True},
        "retries": {"type": "int", "required": True},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), export)


if __name__ == "__main__":
    main()
