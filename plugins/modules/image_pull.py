#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: image_pull
short_description: Make a node trust a registry and hold an image, by digest
version_added: 1.1.0
description:
  - Gives the node's engine the registry's CA, pulls the image unless it is there, and records it on the node.
  - The node keeps the login of a registry that M(torchyard.cluster.registry) runs, where only root can read it, and uses
    it whenever no other is given. It keeps no other login.
  - An image that was there already stays its owner's, and no clean-up removes it.
  - It never changes what users run. M(torchyard.cluster.image_activate) does that.
author: Torchyard maintainers (!UNKNOWN)
extends_documentation_fragment:
  - torchyard.cluster._endpoint
  - torchyard.cluster._engine
  - torchyard.cluster._job
  - torchyard.cluster._job.progress
attributes:
  check_mode:
    description: Says what it would pull and write. A missing digest is then only a warning, as a mirror may not know it yet.
    support: full
  diff_mode:
    description: Names the image that is pulled, and the files that are written.
    support: full
options:
  name:
    description: The image's upstream name, such as V(pytorch/pytorch:latest). It may end in C(@DIGEST).
    type: str
    required: true
  digest:
    description:
      - The digest to pull. It is needed unless O(name) has one, and wins over that.
      - It may also be a dictionary from platform to digest, as in the C(digests) that
        M(torchyard.cluster.image_mirror) returns. The node then takes its own platform's.
    type: raw
  registry:
    description:
      - The mirror that holds the image, as M(torchyard.cluster.registry) returns it. Engines do not use C(cert_dir).
      - If it is left out, or if O(name) lies in this registry, the image is pulled from its own repository.
  replicas:
    description:
      - Other registries that hold the image, each given like O(registry). The layers come from the first that works.
      - The image gets the same name as without them, so its manifest is still read from O(registry). If all of them fail,
        the layers are too.
    type: list
    elements: dict
    default: []
    suboptions:
      address: {description: 'As C([http://]host[:port][/prefix]).', type: str}
      ca_cert: {description: The PEM text of its CA., type: str}
      cert_dir: {description: Not used., type: str}
      username: {description: The login's name., type: str}
      password: {description: The login's password., type: str}
      auth: {description: 'C(user:password) in base64, in place of those two.', type: str}
  reference:
    description:
      - Pull exactly this, in place of the reference that follows from the options above.
      - For Apptainer it is required, and is the path of a SIF file in the hub. The node then only checks that it sees
        that file.
    type: str
  layers:
    description:
      - The C(digest) and C(size) of each layer, as M(torchyard.cluster.image_info) returns them. They give the total
        in lines of progress, and the estimates of disk space. If left out, those on record stay.
    type: list
    elements: dict
  again:
    description:
      - Discard the node's copy and pull it afresh, which mends a damaged file in it. Users cannot start the image meanwhile.
      - Engines share layers between images, so the other images that this module pulled and that share some are pulled
        again too, and get their names back. If the task is interrupted, the next pull finishes it, with or without this option.
      - Nothing is deleted unless the registry serves the image. Another image that the registry has lost stays, with the
        layers that it shares, and gives a warning.
      - Containers, and other people's images and names, stay too. The layers that they do not share are pulled again, and the
        task then fails with V(image_kept), which names them.
      - With nerdctl it needs C(ctr). It does nothing for Apptainer, whose nodes have no copy.
    type: bool
    default: false
    version_added: 2.0.0
  timeout:
    description: Seconds for one attempt to pull.
    type: int
    default: 7200
  retries:
    description: How many more times to try after a passing fault, such as a broken connection.
    type: int
    default: 3
notes:
  - It needs root, so use C(become).
seealso:
  - module: torchyard.cluster.image_mirror
  - module: torchyard.cluster.image_verify
  - module: torchyard.cluster.image_activate
"""

EXAMPLES = r"""
- name: Run a registry on the controller
  torchyard.cluster.registry:
  delegate_to: localhost
  become: true
  register: served

- name: Mirror an image into it
  torchyard.cluster.image_mirror:
    images: [pytorch/pytorch:latest]
  delegate_to: localhost
  become: true
  register: mirrored

- name: Pull it, and leave users on the image that they have
  torchyard.cluster.image_pull:
    name: pytorch/pytorch:latest
    digest: "{{ mirrored.digests['pytorch/pytorch:latest'] }}"
    registry: "{{ served.registry }}"
  become: true
  register: pulled
"""

RETURN = r"""
reference:
  description:
    - The image's name in the engine. It can be given as C(name) to M(torchyard.cluster.image_verify) and
      M(torchyard.cluster.image_activate). Null in check mode without a digest.
  returned: success
  type: str
  sample: "head:5001/docker.io/pytorch/pytorch@sha256:1c4eef651f65..."
digest: {description: The digest that the node holds. Null in check mode without one., returned: success, type: str}
pulled: {description: 'Whether the image was pulled, or in check mode would be.', returned: success, type: bool}
replica: {description: 'The address of the replica that sent the layers, or null.', returned: success, type: str}
failed_replicas:
  description: The C(address) and the C(problem) of each replica that was tried in vain.
  returned: success
  type: list
  elements: dict
problems: {description: 'Warnings, and any error of O(again), each like RV(problem).', returned: success, type: list, elements: dict}
problem:
  description: Why the task failed.
  returned: failure, except for arguments that Ansible itself refuses
  type: dict
  contains:
    code: {description: A fixed name for the kind of problem., type: str, sample: registry_untrusted}
    severity: {description: V(error) or V(warning)., type: str}
    category: {description: 'What is to blame, which is V(hardware), V(image) or V(setup).', type: str}
    message: {description: What happened., type: str}
    remedy: {description: What to do about it., type: str}
    device: {description: 'The device that it is about, or null.', type: str, sample: "cuda:0"}
    pci_address: {description: 'The card that it is about, or null.', type: str}
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import ENDPOINT, ENGINE, JOB, PROGRESS, Module, failure_keys
from ..module_utils._node.pull import pull
from ..module_utils._problems import errors

ARGUMENTS = {
    "name": {"type": "str", "required": True},
    "digest": {"type": "raw"},
    "registry": {"type": "dict", "options": ENDPOINT},
    "replicas": {"type": "list", "elements": "dict", "options": ENDPOINT, "default": []},
    "reference": {"type": "str"},
    "layers": {"type": "list", "elements": "dict"},
    "again": {"type": "bool", "default": False},
    "timeout": {"type": "int", "default": 7200},
    "retries": {"type": "int", "default": 3},
    **ENGINE,
    **JOB,
    **PROGRESS,
}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    result = module.perform_long(lambda: pull(module.params, module.check_mode), exclusive=True)
    if errors(result["problems"]):
        module.fail_json(**failure_keys(errors(result["problems"])[0]), **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
