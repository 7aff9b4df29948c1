#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _pull
short_description: Trust the registry and pull an image by digest (private)
extends_documentation_fragment: [torchyard.cluster._private, torchyard.cluster._job]
author: Torchyard maintainers (!UNKNOWN)
options:
  engine: {description: The engine's facts., type: dict, required: true}
  image: {description: The planned image., type: dict, required: true}
  registry:
    description: The registry to pull from.
    type: dict
    required: true
    suboptions:
      address: {description: 'C([http://]host[:port][/prefix]).', type: str, required: true}
      ca: {description: 'Its CA, as PEM text.', type: str}
      cert_dir: {description: A folder with its CA and a client certificate., type: str}
      auth: {description: 'C(user:password), in base64.', type: str}
  timeout: {description: Seconds for one transfer., type: int, required: true}
  retries: {description: Further attempts after a passing fault., type: int, required: true}
"""

EXAMPLES = r"""
# Called only by torchyard.cluster._stage.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._module import ENDPOINT, JOB, finish
from ..module_utils._node.pull import pull


def main() -> None:
    arguments = {
        **JOB,
        "engine": {"type": "dict", "required": True},
        "image": {"type": "dict", "required": True},
        "registry": {"type": "dict", "required": True, "options": ENDPOINT},
        "timeout": {"type": "int", "required": True},
        "retries": {"type": "int", "required": True},
    }
    finish(AnsibleModule(arguments, supports_check_mode=True), pull, exclusive=True)


if __name__ == "__main__":
    main()
