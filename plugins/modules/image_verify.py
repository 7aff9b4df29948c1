#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: image_verify
short_description: Test an image on each of a node's devices
version_added: 1.1.0
description:
  - Runs a PyTorch probe in the image on each device, with the flags, folders and variables that users get, and checks the numbers.
  - It then reads the health of the cards. One that its driver calls lost, failed or due for a reset fails, whatever it computed.
  - A device that somebody is using is left alone, and reported as untested.
  - Give O(name) or O(deployment). With neither, it tests what users run now, and their C(pytorch-run).
  - As root, it records what it finds on the node, so that C(pytorch-run) leaves out a card that computed wrongly. Such a
    finding stays among the problems until its test passes. The task reports a change only if one begins or ends.
  - The task fails if any problem is an error.
author: Torchyard maintainers (!UNKNOWN)
extends_documentation_fragment:
  - torchyard.cluster._engine
  - torchyard.cluster._hardware
  - torchyard.cluster._launch
  - torchyard.cluster._job
attributes:
  check_mode:
    description: Nothing is tested, and the result has no RV(status).
    support: none
  diff_mode:
    description: There is no diff.
    support: none
options:
  name:
    description:
      - An image on the node, whoever put it there. It may be a name as the engine knows it, short ones too; the
        C(reference) that M(torchyard.cluster.image_pull) returned; the upstream C(NAME@DIGEST) of an image that was
        pulled so; or the path of a SIF file.
      - A tag means the image that the engine has under it now, and else the one image of that name that was pulled.
      - With O(engine=auto), each engine is asked in turn. The flags are worked out from the node's hardware.
    type: str
  deployment:
    description:
      - A deployment as this module or M(torchyard.cluster.node_info) returns it. It is tested exactly as it is.
    type: dict
  level:
    description:
      - V(smoke) checks tensor creation, a backward pass, a convolution, and timed and repeated matrix products on each device.
      - V(full) adds more number formats, bandwidths, a sweep of the memory, training a small transformer and C(torch.compile). With
        several devices, it also has an all-reduce, training across them, and copies between each pair.
    type: str
    default: smoke
    choices: [smoke, full]
  timeout:
    description: Seconds for each device.
    type: int
    default: 300
  burn_in:
    description:
      - Seconds for which all devices are then loaded together, with every result checked and their drivers' signals read.
      - A device that loses 35% of its rate meanwhile gets the warning C(slow_under_load).
    type: int
    default: 0
  user:
    description:
      - Run the probe as this user of the node, to test that such a user may open the devices. The task fails too if
        the user may not use the engine, either directly or through C(sudo pytorch-run).
      - Without it, root tests a SIF file or an environment as C(nobody), with the groups of the devices.
    type: str
  through:
    description: V(slurm) runs the probe as a Slurm job that has the whole node, and V(direct) runs it at once.
    type: str
    default: direct
    choices: [direct, slurm]
  slurm_wait:
    description: Seconds to wait for Slurm to give the node. After that its devices are untested.
    type: int
    default: 600
  slurm_args:
    description: More flags for C(srun).
    type: list
    elements: str
    default: []
  devices:
    description: The devices to test, such as V(cuda:0). If left out, all. If given, there is no all-reduce.
    type: list
    elements: str
  load_neighbours:
    description: With O(devices), keep the node's other free devices under load while those are measured.
    type: bool
    default: false
  compare_with:
    description:
      - The local reference of another image in the same engine. Devices that fail are tried in that
        one, which tells a bad image from a bad card. See RV(regressed).
    type: str
  launcher:
    description: With O(deployment), also test that C(pytorch-run) starts that image.
    type: bool
    default: false
  version:
    description: Internal, and set by the role C(pytorch). The name of the version that O(deployment) belongs to.
    type: str
  versions:
    description: Internal, and set by the role C(pytorch). Further versions to test in the same visit.
    type: dict
  records:
    description: Internal. The role C(pytorch) turns it off, and records the findings once it has compared the nodes.
    type: bool
    default: true
  files:
    description: Internal, and set by the action. The files of the probe.
    type: dict
notes:
  - The image needs a C(python3) that can import C(torch).
  - Most engines answer only to root, so use C(become).
seealso:
  - module: torchyard.cluster.image_pull
  - module: torchyard.cluster.image_activate
  - module: torchyard.cluster.node_info
"""

EXAMPLES = r"""
- name: Test an image that the site pulled itself
  torchyard.cluster.image_verify:
    name: pytorch/pytorch:latest
  become: true
  register: tested

- name: Show each device's rates
  ansible.builtin.debug:
    msg: "{{ tested.devices | items2dict(key_name='device', value_name='matmul_tflops') }}"

- name: Test in depth what users run now, when Slurm can spare the node
  torchyard.cluster.image_verify:
    level: full
    through: slurm
  become: true
"""

RETURN = r"""
status:
  description:
    - V(fail) if any problem is an error. Otherwise V(untested) if no device was tested, V(warn) if there are
      warnings, and else V(pass).
  returned: except in check mode
  type: str
level: {description: The level of the test., returned: if the probe ran, type: str}
devices:
  description: One entry for each device, as in C(report.json). The level V(full) adds more measurements.
  returned: if the probe ran
  type: list
  elements: dict
  contains:
    device: {description: Its name in PyTorch., type: str, sample: "cuda:0"}
    status: {description: 'V(pass), V(warn), V(fail) or V(untested).', type: str}
    pci_address: {description: Null for a CPU., type: str}
    uuid: {description: The driver's identifier., type: str}
    model: {description: The card's name., type: str}
    matmul_tflops: {description: The rate of the matrix product in each number format., type: dict}
    burn_in: {description: 'The C(seconds) under load, with its rates and throttle reasons.', type: dict, returned: with O(burn_in)}
    evidence: {description: 'The identity, counters and log lines of its card.', type: dict, returned: if a problem names it}
    ran_on: {description: The device that really held the tensors., type: dict, returned: if it was reached}
problems:
  description: All errors and warnings, each like RV(problem). With O(name), those of the hardware are among them.
  returned: except in check mode
  type: list
  elements: dict
torch:
  description: The image's PyTorch, with C(version), C(cuda), C(hip), C(file) and C(python); null if it did not load.
  returned: if the probe ran
  type: dict
regressed:
  description: The devices that fail in this image and pass in O(compare_with).
  returned: if the probe ran
  type: list
  elements: str
allreduce:
  description: The C(ranks), C(library), C(transport) and C(bus_gbps) of the all-reduce within the node; null unless one passed.
  returned: if the probe ran
  type: dict
allreduce_failed: {description: Whether that all-reduce or a copy between two cards failed., returned: if the probe ran, type: bool}
links:
  description: The copies between each pair of whole cards. C(gbps) has a row for each of its C(devices).
  returned: with O(level=full), if several devices passed
  type: dict
deployment:
  description: The image, engine and flags that were tested. M(torchyard.cluster.image_activate) takes it as it is.
  returned: success, with O(name)
  type: dict
versions: {description: Each further version's own result., returned: with O(versions), type: dict}
problem:
  description: Why the task failed.
  returned: failure, except for arguments that Ansible itself refuses
  type: dict
  contains:
    code: {description: A fixed name for the kind of problem., type: str, sample: wrong_result}
    severity: {description: V(error) or V(warning)., type: str}
    category: {description: 'What is to blame, which is V(hardware), V(image) or V(setup).', type: str}
    message: {description: What happened., type: str}
    remedy: {description: What to do about it., type: str}
    device: {description: 'The device that it is about, or null.', type: str, sample: "cuda:0"}
    pci_address: {description: 'The card that it is about, or null.', type: str}
"""

from typing import Any

# Mitogen runs a module only if its source has the text "from ansible.module_utils.", as this line does.
from ..module_utils._health.checks import is_lasting
from ..module_utils._module import ENGINE, HARDWARE, JOB, LAUNCH, Module, failure_keys
from ..module_utils._node import open_findings
from ..module_utils._node.verify import Verified, VerifyParams, verify_image, verify_versions
from ..module_utils._problems import errors
from ..module_utils._types import Deployment

ARGUMENTS = {
    "name": {"type": "str"},
    "deployment": {"type": "dict"},
    "level": {"type": "str", "default": "smoke", "choices": ["smoke", "full"]},
    "timeout": {"type": "int", "default": 300},
    "burn_in": {"type": "int", "default": 0},
    "user": {"type": "str"},
    "through": {"type": "str", "default": "direct", "choices": ["direct", "slurm"]},
    "slurm_wait": {"type": "int", "default": 600},
    "slurm_args": {"type": "list", "elements": "str", "default": []},
    "devices": {"type": "list", "elements": "str"},
    "load_neighbours": {"type": "bool", "default": False},
    "compare_with": {"type": "str"},
    "launcher": {"type": "bool", "default": False},
    "version": {"type": "str"},
    "versions": {"type": "dict"},
    "records": {"type": "bool", "default": True},
    "files": {"type": "dict"},
    **ENGINE,
    **HARDWARE,
    **LAUNCH,
    **JOB,
}


def _record(result: Verified, deployment: Deployment, params: VerifyParams) -> bool:
    if not any(map(is_lasting, result["problems"])) and not open_findings.load()["findings"]:
        return False
    from ..module_utils._monitoring.recording import record  # only here, since a healthy node would spend time on compiling it

    return record(result, deployment, params)


def main() -> None:
    module = Module(ARGUMENTS, mutually_exclusive=[("name", "deployment")])
    params = module.params

    def work() -> dict[str, Any]:
        if not params["versions"]:
            return {**verify_image(params, _record if params["records"] else None)}
        first = verify_image(params) if params["deployment"] else {"status": "untested", "problems": []}
        return {**first, "versions": verify_versions(params)}

    result = module.perform_long(work)
    found = [each for tested in (result, *result.get("versions", {}).values()) for each in errors(tested["problems"])]
    if found:
        module.fail_json(**failure_keys(found[0]), **result)
    module.exit_json(**{"changed": False, **result})


if __name__ == "__main__":
    main()
