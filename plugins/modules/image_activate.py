#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: image_activate
short_description: Switch a node's users to an image
version_added: 1.1.0
description:
  - Gives the image its usual name in the engine, and installs C(pytorch-run), which then starts it with this node's
    devices. The deployment that it replaces is kept as the previous one.
  - Somebody else's image that has the usual name is kept as C(NAME-before-torchyard), until an uninstall restores it.
  - The image becomes the node's default. Its named versions stay as they are.
  - Give O(name) or O(deployment). It tests nothing; M(torchyard.cluster.image_verify) does that.
author: Torchyard maintainers (!UNKNOWN)
extends_documentation_fragment:
  - torchyard.cluster._engine
  - torchyard.cluster._hardware
  - torchyard.cluster._launch
  - torchyard.cluster._job
attributes:
  check_mode:
    description: Says what it would change. A name that is not on the node yet is then only a warning.
    support: full
  diff_mode:
    description: Shows the active and previous image, the flags and the binds, before and after.
    support: full
options:
  name:
    description:
      - An image on the node, whoever put it there. It may be a name as the engine knows it, short ones too; the
        C(reference) that M(torchyard.cluster.image_pull) returned; the upstream C(NAME@DIGEST) of an image that was
        pulled so; or the path of a SIF file.
      - A tag means the image that the engine has under it now, and else the one image of that name that was pulled.
      - With O(engine=auto), each engine is asked in turn. The flags are worked out from the node's hardware.
      - An image that the engine knows only by a tag is run by that tag, so users follow if somebody moves it.
    type: str
  binds:
    description:
      - With O(name), the folders that C(pytorch-run) mounts, each as C(/source[:/target][:ro]). If left out, those of
        the active deployment stay.
    type: list
    elements: str
  deployment:
    description:
      - A deployment as M(torchyard.cluster.image_verify) or M(torchyard.cluster.node_info) returns it. Users get
        exactly that.
    type: dict
  rollback:
    description: Keep no previous deployment, because the one that is replaced is no place to return to.
    type: bool
    default: false
  versions:
    description: Internal, and set by the role C(pytorch). The deployments of the node's named versions, and its default.
    type: dict
  enrolment:
    description: Internal, and set by the role C(pytorch). The node's cluster, and the revision of its lock file.
    type: dict
  files:
    description: Internal, and set by the action. The files of C(pytorch-run).
    type: dict
notes:
  - It needs root, so use C(become).
seealso:
  - module: torchyard.cluster.image_pull
  - module: torchyard.cluster.image_verify
  - module: torchyard.cluster.node_info
"""

EXAMPLES = r"""
- name: Test an image
  torchyard.cluster.image_verify:
    name: pytorch/pytorch:latest
  become: true
  register: tested

- name: Switch to exactly what was tested
  torchyard.cluster.image_activate:
    deployment: "{{ tested.deployment }}"
  become: true
  when: tested.deployment is defined

- name: Switch to an image by its name, with a data set in view
  torchyard.cluster.image_activate:
    name: pytorch/pytorch:latest
    binds: ["/data:ro"]
  become: true
  register: switched

- name: Go back to the image before it
  torchyard.cluster.image_activate:
    deployment: "{{ switched.deployments.previous }}"
    rollback: true
  become: true
  when: switched.deployments.previous is not none
"""

RETURN = r"""
deployments:
  description: What the node runs now, and ran before. In check mode, what it would.
  returned: success
  type: dict
  contains:
    active:
      description:
        - What users run, or null. It can be given as C(deployment) to M(torchyard.cluster.image_verify) and
          M(torchyard.cluster.image_activate). Keys not listed here are private.
      type: dict
      contains:
        image: {description: 'Its C(name), C(digest), and C(local_reference) in the engine.', type: dict}
        vendor: {description: Whose devices it is given., type: str}
        engine: {description: 'The engine that holds it, with its C(name).', type: dict}
        binds: {description: The folders that C(pytorch-run) mounts., type: list, elements: dict}
    previous: {description: 'The deployment before that, in the same form, or null.', type: dict}
versions:
  description: All of the node's versions, as M(torchyard.cluster.node_info) describes them.
  returned: success
  type: dict
default_version: {description: 'The name of the default version, or null.', returned: success, type: str}
not_switched: {description: 'With O(versions), why each version that was left out was.', returned: success, type: dict}
problems:
  description: What did not keep the image from being activated, each like RV(problem), such as one card of several that is lost.
  returned: success
  type: list
  elements: dict
problem:
  description: Why the task failed.
  returned: failure, except for arguments that Ansible itself refuses
  type: dict
  contains:
    code: {description: A fixed name for the kind of problem., type: str, sample: image_not_found}
    severity: {description: V(error) or V(warning)., type: str}
    category: {description: 'What is to blame, which is V(hardware), V(image) or V(setup).', type: str}
    message: {description: What happened., type: str}
    remedy: {description: What to do about it., type: str}
    device: {description: 'The device that it is about, or null.', type: str, sample: "cuda:0"}
    pci_address: {description: 'The card that it is about, or null.', type: str}
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import ENGINE, HARDWARE, JOB, LAUNCH, Module
from ..module_utils._node.activate import activate

ARGUMENTS = {
    "name": {"type": "str"},
    "binds": {"type": "list", "elements": "str"},
    "deployment": {"type": "dict"},
    "rollback": {"type": "bool", "default": False},
    "versions": {"type": "dict"},
    "enrolment": {"type": "dict"},
    "files": {"type": "dict"},
    **ENGINE,
    **HARDWARE,
    **LAUNCH,
    **JOB,
}


def main() -> None:
    module = Module(
        ARGUMENTS,
        supports_check_mode=True,
        required_one_of=[("name", "deployment", "versions")],
        mutually_exclusive=[("name", "deployment", "versions"), ("binds", "deployment")],
    )
    module.exit_json(**module.perform_long(lambda: activate(module.params, module.check_mode), exclusive=True))


if __name__ == "__main__":
    main()
