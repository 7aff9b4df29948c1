#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _mirror
short_description: Copy images from registry to registry (private)
extends_documentation_fragment: [torchyard.cluster._private, torchyard.cluster._job]
author: Torchyard maintainers (!UNKNOWN)
options:
  images:
    description: What the registry must hold.
    type: list
    elements: dict
    required: true
    suboptions:
      name: {description: The full name., type: str, required: true}
      digest: {description: The manifest's digest., type: str, required: true}
      layers: {description: Digest and size of each layer., type: list, elements: dict, required: true}
      config: {description: Digest and size of its config., type: dict, required: true}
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
      donors: {description: Images in the registry that have the layers which the source lacks., type: list, elements: dict}
      path: {description: Its repository in the registry., type: str, required: true}
      tag: {description: Its tag there., type: str, required: true}
  registry:
    description: The registry to fill.
    type: dict
    required: true
    suboptions:
      address: {description: 'C([http://]host[:port][/prefix]).', type: str, required: true}
      ca: {description: 'Its CA, as PEM text.', type: str}
      cert_dir: {description: A folder with its CA and a client certificate., type: str}
      auth: {description: 'C(user:password), in base64.', type: str}
  storage: {description: 'The registry''s folder, if it is on this host.', type: str}
  push: {description: Whether copying is allowed., type: bool, required: true}
  scrub: {description: 'Read the stored layers through, and replace those that are damaged.', type: bool, required: true}
  timeout: {description: Seconds for one transfer., type: int, required: true}
  retries: {description: Further attempts after a passing fault., type: int, required: true}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import ENDPOINT, JOB, SOURCE, finish
from ..module_utils._registry.mirror import mirror


def main() -> None:
    arguments = {
        **JOB,
        "images": {
            "type": "list",
            "elements": "dict",
            "required": True,
            "options": {
                "name": {"type": "str", "required": True},
                "digest": {"type": "str", "required": True},
                "layers": {"type": "list", "elements": "dict", "required": True},
                "config": {"type": "dict", "required": True},
                "sources": {"type": "list", "required": True, "elements": "dict", "options": SOURCE},
                "donors": {"type": "list", "elements": "dict"},
                "path": {"type": "str", "required": True},
                "tag": {"type": "str", "required": True},
            },
        },
        "registry": {"type": "dict", "required": True, "options": ENDPOINT},
        "storage": {"type": "str"},
        "push": {"type": "bool", "required": True},
        "scrub": {"type": "bool", "required": True},
        "timeout": {"type": "int", "required": True},
        "retries": {"type": "int", "required": True},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), mirror, exclusive=True)


if __name__ == "__main__":
    main()
