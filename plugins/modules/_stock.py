#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _stock
short_description: Find what the mirror host already has (private)
extends_documentation_fragment: torchyard.cluster._private
author: Torchyard maintainers (!UNKNOWN)
options:
  images: {description: The images to look for., type: list, elements: dict, required: true}
  registry:
    description: The registry to look in.
    type: dict
    required: true
    suboptions:
      address: {description: 'C([http://]host[:port][/prefix]).', type: str, required: true}
      ca: {description: 'Its CA, as PEM text.', type: str}
      cert_dir: {description: A folder with its CA and a client certificate., type: str}
      auth: {description: 'C(user:password), in base64.', type: str}
  storage: {description: 'The registry''s folder, if it is on this host.', type: str}
  image: {description: Distribution's image., type: str, required: true}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import ENDPOINT, finish
from ..module_utils._registry.stock import stock


def main() -> None:
    arguments = {
        "images": {"type": "list", "elements": "dict", "required": True},
        "registry": {"type": "dict", "required": True, "options": ENDPOINT},
        "storage": {"type": "str"},
        "image": {"type": "str", "required": True},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), stock)


if __name__ == "__main__":
    main()
