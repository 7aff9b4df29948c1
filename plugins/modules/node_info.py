#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_info
short_description: Describe a node's accelerators, engine, disk and deployments
version_added: 1.1.0
description:
  - Finds in one visit what hardware a node has, which container engine works there, and which images Torchyard has
    put on it. It needs no argument, and changes nothing.
  - A node without any engine is no failure, unless O(engine) names one. If an engine is installed but does not work,
    the task fails, and still returns all that it found.
author: Torchyard maintainers (!UNKNOWN)
extends_documentation_fragment:
  - torchyard.cluster._engine
  - torchyard.cluster._hardware
attributes:
  check_mode:
    description: Only reads, in any mode.
    support: full
  diff_mode:
    description: Changes nothing, so there is no diff.
    support: none
options:
  other_engines:
    description: Further engines to examine, for named versions that have their own. Those in use are examined anyway.
    type: list
    elements: str
    default: []
notes:
  - Most engines answer only to root, so use C(become).
seealso:
  - module: torchyard.cluster.accelerator_facts
  - module: torchyard.cluster.image_pull
  - module: torchyard.cluster.image_verify
"""

EXAMPLES = r"""
- name: Look at the node
  torchyard.cluster.node_info:
  become: true
  register: node

- name: Say what it has
  ansible.builtin.debug:
    msg: "{{ node.accelerator.vendor }} on {{ node.platform }}, with {{ node.engine.name | default('no engine') }}"
"""

RETURN = r"""
hostname: {description: The node's short host name., returned: always, type: str}
platform: {description: Its CPU architecture as images name it., returned: always, type: str, sample: linux/amd64}
cpu: {description: The model and count of its CPUs., returned: always, type: str}
accelerator:
  description: Its cards, as M(torchyard.cluster.accelerator_facts) describes them in full.
  returned: always
  type: dict
  contains:
    vendor: {description: 'V(nvidia), V(amd), V(gaudi) or V(cpu).', type: str}
    state: {description: 'V(ready), V(degraded), V(broken) or V(no_driver).', type: str}
    driver_version: {description: Null where it is unknown., type: str}
    devices: {description: One entry for each physical card., type: list, elements: dict}
    problems: {description: 'What is wrong with the cards or the driver, each like RV(problem).', type: list, elements: dict}
engine:
  description: The container engine, or null if none works. Keys not listed here are private.
  returned: always
  type: dict
  contains:
    name: {description: As the option O(engine) names it., type: str, sample: nerdctl}
    path: {description: Its program., type: str}
    version: {description: Its version., type: str}
    store: {description: The folder that holds its images., type: str}
store:
  description: The file system that holds the engine's images, or null if no engine works.
  returned: always
  type: dict
  contains:
    path: {description: The engine's folder., type: str}
    total_bytes: {description: Its size., type: int}
    free_bytes: {description: What is free of that., type: int}
    total_inodes: {description: Its inodes; 0 where they are made as needed., type: int}
    free_inodes: {description: What is free of those., type: int}
    in_ram: {description: Whether it is in RAM., type: bool}
    kubelet: {description: Whether kubelet runs on the node., type: bool}
deployments:
  description: What the node runs by default, and ran before.
  returned: always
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
default_version: {description: 'The name of the version that RV(deployments) describes, or null.', returned: always, type: str}
versions:
  description:
    - The node's other versions by name, each with its C(active) and C(previous) deployment, its C(hold), and perhaps C(retired).
    - The default is listed too while its previous deployment is that of the version that was the default before.
    - An image without a version's name that is no longer the default is under the empty name.
  returned: always
  type: dict
other_engines:
  description: For each further engine, its own C(engine), C(store), C(support) and C(present), or the C(problem) that it has.
  returned: always
  type: dict
images:
  description:
    - The images that M(torchyard.cluster.image_pull) recorded, whether or not they are still there.
    - Each has C(name), C(digest), C(local_reference), C(layers) and C(engine). C(ours) is false if the node had it already.
  returned: always
  type: list
  elements: dict
present:
  description: The local references of those images, and of the deployments' images, that the engine has now.
  returned: always
  type: list
  elements: str
named: {description: Whether the active image is there under its usual name too., returned: always, type: bool}
busy:
  description: The devices of the active deployment that are in use, and by whom.
  returned: always
  type: dict
  sample: {"cuda:0": a Slurm job}
support:
  description: What the node has for passing its cards to containers, such as CDI specs. Its keys are private.
  returned: always
  type: dict
python: {description: The Python that C(pytorch-run) uses., returned: always, type: str}
files:
  description: The path and a fingerprint of each file that Torchyard wrote. The folder with the library of C(pytorch-run) counts as one.
  returned: always
  type: dict
lacks_pigz: {description: Whether the engine would unpack faster with pigz installed., returned: always, type: bool}
lacks_toolkit:
  description: Whether the vendor's container toolkit, or its CDI spec, is missing or outdated.
  returned: always
  type: bool
findings:
  description:
    - The node's open findings. Each is like RV(problem), and also has the C(tests) that must pass to end it, when it was
      C(found_at), the C(image) in which it was found, its card's C(evidence), and whether it C(drains) the node.
  returned: always
  type: list
  elements: dict
standing:
  description: The node's place in its cluster. Keys not listed here are private.
  returned: always
  type: dict
  contains:
    membership: {description: 'Its C(cluster), and the C(revision) of the lock file from which it last switched; or null.', type: dict}
    hold: {description: 'The C(name) and C(digest) from which it is held back, and the image that it C(stays_on); or null.', type: dict}
problems:
  description: Why the engine could not be examined, each like RV(problem). Those of the hardware are in RV(accelerator).
  returned: always
  type: list
  elements: dict
problem:
  description: Why the task failed.
  returned: failure, except for arguments that Ansible itself refuses
  type: dict
  contains:
    code: {description: A fixed name for the kind of problem., type: str, sample: engine_stopped}
    severity: {description: V(error) or V(warning)., type: str}
    category: {description: 'What is to blame, which is V(hardware), V(image) or V(setup).', type: str}
    message: {description: What happened., type: str}
    remedy: {description: What to do about it., type: str}
    device: {description: 'The device that it is about, or null.', type: str, sample: "cuda:0"}
    pci_address: {description: 'The card that it is about, or null.', type: str}
"""

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._module import ENGINE, HARDWARE, Module, failure_keys
from ..module_utils._node.survey import survey

ARGUMENTS = {"other_engines": {"type": "list", "elements": "str", "default": []}, **ENGINE, **HARDWARE}


def main() -> None:
    module = Module(ARGUMENTS, supports_check_mode=True)
    node = module.perform(lambda: survey(module.params, other_engines=module.params["other_engines"]))
    if node.failed:
        module.fail_json(**failure_keys(node.problems[0]), problems=node.problems, **node.facts)
    module.exit_json(changed=False, problems=node.problems, **node.facts)


if __name__ == "__main__":
    main()
