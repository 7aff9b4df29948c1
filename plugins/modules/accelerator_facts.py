#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: accelerator_facts
short_description: Tell NVIDIA, AMD, Gaudi and CPU nodes apart
version_added: 1.0.0
description:
  - The PCI bus says which cards are present, and the vendor's driver says which are usable.
  - Their health is read from the vendor's tool, sysfs and the kernel's log, which only root may read on most systems.
  - A vendor tool that is missing, hangs or prints an unknown format becomes a problem in the facts, never a CPU node.
author: Torchyard maintainers (!UNKNOWN)
attributes:
  check_mode:
    description: Only reads, in any mode.
    support: full
options:
  sysroot:
    description: Prefix of every C(/sys), C(/proc) and C(/dev) path that is read, for a host seen from a container.
    type: path
    default: /
  timeout:
    description: Seconds for each call of a vendor's tool, which is found on E(PATH).
    type: float
    default: 30
"""

EXAMPLES = r"""
- name: Detect accelerators
  torchyard.cluster.accelerator_facts:

- name: Stop unless every card is usable
  ansible.builtin.assert:
    that: ansible_facts.accelerator.state == 'ready'
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: success
  type: dict
  contains:
    accelerator:
      description: The node's accelerators.
      type: dict
      contains:
        vendor: {description: The hardware that is present., type: str, choices: [nvidia, amd, gaudi, cpu]}
        state:
          description:
            - V(ready) if every card is usable or there is none, and V(degraded) if only some are.
            - V(broken) if none of the cards that the driver holds or has refused is usable, and V(no_driver) if there are no such cards.
          type: str
          choices: [ready, degraded, broken, no_driver]
        driver_version: {description: Null where it is unknown., type: str, sample: 580.105.08}
        devices:
          description: One for each physical card. What is unknown is null. Keys not listed here are private.
          type: list
          elements: dict
          contains:
            vendor: {description: The card's vendor., type: str}
            pci_address: {description: As sysfs spells it., type: str, sample: "0000:19:00.0"}
            uuid: {description: The driver's identifier., type: str}
            serial: {description: The card's serial number., type: str, returned: if the driver tells it}
            model: {description: The card's name., type: str, sample: NVIDIA H100 80GB HBM3}
            memory_mib: {description: The card's memory., type: int}
            arch: {description: "Compute capability, gfx target or Gaudi generation.", type: str, sample: gfx942}
            usable: {description: 'Whether the driver can use it, and does not call it failed or due for a reset.', type: bool}
            virtual: {description: Whether it is a vGPU or a virtual function., type: bool}
            partitions: {description: "MIG or CPX slices, each with C(profile), C(uuid) and C(memory_mib).", type: list, elements: dict}
        problems: {description: "Each has C(code), C(severity), C(category), C(message) and C(remedy).", type: list, elements: dict}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._system.host import Host
from ..module_utils._vendors.detection import detect


def main() -> None:
    arguments = {"sysroot": {"type": "path", "default": "/"}, "timeout": {"type": "float", "default": 30}}
    module = AnsibleModule(arguments, supports_check_mode=True)
    host = Host(**module.params)
    if host.timeout <= 0:
        module.fail_json(msg=f"timeout is {host.timeout:g}, but must be above 0")
    if not host.exists("/sys"):  # Without this, a mistyped sysroot would look like a CPU node.
        module.fail_json(msg=f"sysroot {host.sysroot} has no sys folder")
    module.exit_json(changed=False, ansible_facts={"accelerator": detect(host)})


if __name__ == "__main__":
    main()
