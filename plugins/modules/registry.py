#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: registry
short_description: Run a TLS registry on this host, or remove it
version_added: 1.1.0
description:
  - Runs CNCF Distribution under systemd, from the OS's package where there is one, and else from its image.
  - Nodes pull from O(port), which is read-only and needs a login. Pushes go to O(push_port), which listens on loopback
    and needs a client certificate that only root can read.
  - The login is in no result. This collection's modules get it by themselves when a later task of the same playbook gives
    them RV(registry). Its user is C(torchyard), and root can read its password in C(/etc/torchyard/registry/password).
  - It creates the user C(torchyard-registry), two units, and a CA and certificates in C(/etc/torchyard/registry). A
    certificate is renewed when it is near its end or O(address) changes.
author: Torchyard maintainers (!UNKNOWN)
extends_documentation_fragment:
  - torchyard.cluster._sources
  - torchyard.cluster._job
attributes:
  check_mode:
    description: Says whether it would change anything.
    support: full
  diff_mode:
    description: Shows the state, ports, storage and O(anonymous) before and after, and names what is written or removed.
    support: full
options:
  state:
    description: Whether the registry runs on this host.
    type: str
    default: present
    choices: [present, absent]
  address:
    description:
      - The host name or address, without a port, under which nodes reach this host. It goes into the certificate.
      - If left out, it is the one by which Ansible reaches the host. For the controller itself, it is its address on
        the route to the inventory's first remote host, or else C(localhost).
    type: str
  port:
    description: The port that nodes pull from.
    type: int
    default: 5001
  push_port:
    description: The port for pushes, on loopback.
    type: int
    default: 5002
  anonymous:
    description: Let anybody who reaches O(port) pull, without the login.
    type: bool
    default: false
    version_added: 2.0.0
  login_key:
    description: Set by the module's action, which alone can then read the login that the module returns. Leave it out.
    type: str
    version_added: 2.0.0
  open_firewall:
    description:
      - Open O(port) if firewalld runs and has it closed, in the zone of the interface that has O(address).
        O(state=absent) closes it again. Without this, a closed port is a warning in RV(problems).
    type: bool
    default: false
  storage:
    description:
      - The folder for images. Only C(docker/registry) and C(torchyard-clusters) in it are used.
      - One that holds another registry's images is refused.
    type: str
    default: /var/lib/torchyard/registry
  image:
    description: Distribution's image, for a host that has no package of it. It is looked for as O(upstreams) says.
    type: str
    default: docker.io/library/registry:2.8.3
  blobs:
    description: A folder on the host with the blobs of O(image), each named by its hex digest, in place of any upstream.
    type: path
  image_digest:
    description: The digest of that image's manifest among O(blobs).
    type: str
  remove_data:
    description:
      - With O(state=absent), also delete all images in O(storage) that M(torchyard.cluster.image_mirror) put there, for
        whichever cluster. If no other is left, the storage and the registry's user go too.
    type: bool
    default: false
notes:
  - The host needs systemd, and the task needs root.
seealso:
  - module: torchyard.cluster.image_mirror
  - module: torchyard.cluster.image_pull
"""

EXAMPLES = r"""
- name: Run the registry
  torchyard.cluster.registry:
    storage: /srv/registry
  become: true
  register: served

- name: Say where nodes find it
  ansible.builtin.debug:
    var: served.registry.address

- name: Remove it, with its images
  torchyard.cluster.registry:
    state: absent
    storage: /srv/registry
    remove_data: true
  become: true
"""

RETURN = r"""
ready:
  description: Whether the registry runs as asked. It is false only in check mode, if something would change.
  returned: success, with O(state=present)
  type: bool
registry:
  description: How nodes reach it. It can be given as C(registry) to M(torchyard.cluster.image_pull).
  returned: success, with O(state=present)
  type: dict
  contains:
    address: {description: Its name and port., type: str, sample: "head:5001"}
    ca_cert: {description: The PEM certificate of its CA. Null in check mode if certificates would be made., type: str}
removed:
  description: The units, folders and images that were removed.
  returned: success, with O(state=absent)
  type: list
  elements: str
freed: {description: The bytes of images that were deleted., returned: 'success, with O(state=absent)', type: int}
problems:
  description: Warnings, each like RV(problem).
  returned: success
  type: list
  elements: dict
problem:
  description: Why the task failed.
  returned: failure, except for arguments that Ansible itself refuses
  type: dict
  contains:
    code: {description: A fixed name for the kind of problem., type: str, sample: registry_failed}
    severity: {description: V(error) or V(warning)., type: str}
    category: {description: 'What is to blame, which is V(hardware), V(image) or V(setup).', type: str}
    message: {description: What happened., type: str}
    remedy: {description: What to do about it., type: str}
    device: {description: 'The device that it is about, or null.', type: str, sample: "cuda:0"}
    pci_address: {description: 'The card that it is about, or null.', type: str}
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import JOB, SOURCES, Module
from ..module_utils._registry.serving import remove, serve

ARGUMENTS = {
    "state": {"type": "str", "default": "present", "choices": ["present", "absent"]},
    "address": {"type": "str"},
    "port": {"type": "int", "default": 5001},
    "push_port": {"type": "int", "default": 5002},
    "anonymous": {"type": "bool", "default": False},
    "login_key": {"type": "str", "no_log": True},
    "open_firewall": {"type": "bool", "default": False},
    "storage": {"type": "str", "default": "/var/lib/torchyard/registry"},
    "image": {"type": "str", "default": "docker.io/library/registry:2.8.3"},
    "blobs": {"type": "path"},
    "image_digest": {"type": "str"},
    "remove_data": {"type": "bool", "default": False},
    **SOURCES,
    **JOB,
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True, required_by={"image_digest": "blobs"})
    work = serve if module.params["state"] == "present" else remove
    module.exit_json(**module.perform_long(lambda: work(module.params, module.check_mode), exclusive=True))


if __name__ == "__main__":
    main()
