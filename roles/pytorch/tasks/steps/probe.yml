---
- name: Use the role pytorch_verify
  ansible.builtin.import_role:
    name: torchyard.cluster.pytorch_verify
    rolespec_validate: false  # The settings have been checked.
  vars:
    # If the task that it depends on has failed, the node's other versions are still tested.
    __pytorch_verify_plan: >-
      {{ __pytorch_orders.probe.shared | combine({} if __pytorch_depends_on | default({}) is failed else __pytorch_orders.probe.first) }}
  when: >-
    __pytorch_orders.probe is mapping
    and __pytorch_depends_on | default({}) is reachable
    and (__pytorch_depends_on | default({}) is not failed or __pytorch_orders.probe.shared.versions | length > 0)
  ignore_errors: true  # noqa: ignore-errors
  ignore_unreachable: true
