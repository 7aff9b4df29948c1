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
  image:
    description: Distribution's image, with its tag, for a host that has no package.
    type: dict
    required: true
    suboptions:
      address: {description: 'C([http://]host[:port][/prefix]).', type: str, required: true}
      ca: {description: 'Its CA, as PEM text.', type: str}
      cert_dir: {description: A folder with its CA and a client certificate., type: str}
      auth: {description: 'C(user:password), in base64.', type: str}
      repository: {description: The image's path in that registry., type: str, required: true}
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
        "image": {"type": "dict", "required": True, "options": SOURCE},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), serve)


if __name__ == "__main__":
    main()
