#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _registry
short_description: Run CNCF Distribution under systemd (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  name: {description: The name under which nodes reach this host., type: str, required: true}
  port: {description: The read-only port., type: int, required: true}
  push_port: {description: 'The port for pushes, on loopback.', type: int, required: true}
  storage: {description: The folder for images., type: str, required: true}
  image: {description: 'Distribution''s image, for a host that has no package.', type: str, required: true}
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
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import SOURCE, finish
from ..module_utils._registry.service import serve


def main() -> None:
    arguments = {
        "name": {"type": "str", "required": True},
        "port": {"type": "int", "required": True},
        "push_port": {"type": "int", "required": True},
        "storage": {"type": "str", "required": True},
        "image": {"type": "str", "required": True},
        "sources": {"type": "list", "required": True, "elements": "dict", "options": SOURCE},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), serve, exclusive=True)


if __name__ == "__main__":
    main()
