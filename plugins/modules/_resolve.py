#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _resolve
short_description: Turn image names into digests and metadata (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  images:
    description: What to resolve.
    type: list
    elements: dict
    required: true
    suboptions:
      name: {description: The full name., type: str, required: true}
      version: {description: A tag or a digest., type: str, required: true}
      platforms: {description: The platforms to describe., type: list, elements: str, required: true}
      sources:
        description: Where to look, in order.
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
  retries: {description: Further attempts after a passing fault., type: int, required: true}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import SOURCE, finish
from ..module_utils._registry.resolve import resolve


def main() -> None:
    arguments = {
        "images": {
            "type": "list",
            "elements": "dict",
            "required": True,
            "options": {
                "name": {"type": "str", "required": True},
                "version": {"type": "str", "required": True},
                "platforms": {"type": "list", "elements": "str", "required": True},
                "sources": {"type": "list", "required": True, "elements": "dict", "options": SOURCE},
            },
        },
        "retries": {"type": "int", "required": True},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), resolve)


if __name__ == "__main__":
    main()
