#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _replica
short_description: Run a copy of the cluster's registry on this host, and fill it (private)
extends_documentation_fragment:
  - torchyard.cluster._private
  - torchyard.cluster._job
author: Torchyard maintainers (!UNKNOWN)
options:
  address: {description: The name under which nodes reach this host., type: str, required: true}
  port: {description: The port that nodes pull from., type: int, required: true}
  push_port: {description: The port for pushes., type: int, required: true}
  storage: {description: The folder for images., type: str, required: true}
  anonymous: {description: Whether anybody may pull., type: bool, default: false}
  login_key: {description: The key with which this registry's login is sealed for the action., type: str}
  open_firewall: {description: Whether to open the port in firewalld., type: bool, default: false}
  image: {description: Distribution's image., type: str, required: true}
  image_digest: {description: The digest under which O(source) has that image., type: str}
  cluster: {description: The cluster's identity., type: str, required: true}
  resolved: {description: 'The images, as M(torchyard.cluster.image_mirror) takes them.', type: list, elements: dict, required: true}
  source:
    description: The registry to copy from.
    type: dict
    suboptions:
      address: {description: Where it is., type: str}
      ca_cert: {description: The PEM text of its CA., type: str}
      cert_dir: {description: A folder with its CA and a client certificate., type: str}
      username: {description: The login's name., type: str}
      password: {description: The login's password., type: str}
      auth: {description: The login in base64., type: str}
  source_is_replica: {description: Whether it is given up at its first fault., type: bool, default: false}
  fill: {description: Whether to copy the images that are lacking., type: bool, default: false}
  scrub: {description: Whether to read every blob., type: bool, default: false}
  retries: {description: How many more times to try after a passing fault., type: int, default: 3}
  timeout: {description: Seconds for one copy., type: int, default: 7200}
"""

EXAMPLES = r"""
# Only the collection's own roles use it.
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import ENDPOINT, JOB, Module
from ..module_utils._registry.replica import visit

ARGUMENTS = {
    "address": {"type": "str", "required": True},
    "port": {"type": "int", "required": True},
    "push_port": {"type": "int", "required": True},
    "storage": {"type": "str", "required": True},
    "anonymous": {"type": "bool", "default": False},
    "login_key": {"type": "str", "no_log": True},
    "open_firewall": {"type": "bool", "default": False},
    "image": {"type": "str", "required": True},
    "image_digest": {"type": "str"},
    "cluster": {"type": "str", "required": True},
    "resolved": {"type": "list", "elements": "dict", "required": True},
    "source": {"type": "dict", "options": ENDPOINT},
    "source_is_replica": {"type": "bool", "default": False},
    "fill": {"type": "bool", "default": False},
    "scrub": {"type": "bool", "default": False},
    "retries": {"type": "int", "default": 3},
    "timeout": {"type": "int", "default": 7200},
    **JOB,
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    module.exit_json(**module.perform_long(lambda: visit(module.params, module.check_mode), exclusive=True))


if __name__ == "__main__":
    main()
