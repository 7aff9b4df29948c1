---
- name: Gather the hosts that take part
  torchyard.cluster._fleet:
    step: beginning.begin
    has_nodes: false
  run_once: true

- name: Choose the images and environments, download them and seal the bundle
  torchyard.cluster._fleet: {step: exporting.export}
  vars:
    ansible_become: false  # The bundle belongs to whoever runs the playbook.
  run_once: true
  ignore_errors: true

- name: Give the verdict
  ansible.builtin.import_tasks: ../steps/verdict.yml
