---
- name: Use the role pytorch_verify
  ansible.builtin.import_role:
    name: torchyard.cluster.pytorch_verify
    rolespec_validate: false  # The settings have been checked.
  vars:
    # If the task that it depends on has failed, the node's other versions are still tested.
    __pytorch_verify_first: "{{ __pytorch_to_probe.first if __pytorch_to_probe.first and __pytorch_depends_on | default({}) is not failed else {} }}"
    __pytorch_verify_version: "{{ __pytorch_to_probe.version }}"
    __pytorch_verify_others: "{{ __pytorch_to_probe.others }}"
    __pytorch_verify_burn_in: "{{ __pytorch_to_probe.burn_in }}"
    __pytorch_verify_load_neighbours: "{{ __pytorch_to_probe.load_neighbours }}"
    __pytorch_verify_become: "{{ __pytorch_become }}"
  when:
    - __pytorch_to_probe is mapping
    - __pytorch_depends_on | default({}) is not failed or __pytorch_to_probe.others | length > 0
    - __pytorch_depends_on | default({}) is reachable
  ignore_errors: true  # noqa: ignore-errors
  ignore_unreachable: true
