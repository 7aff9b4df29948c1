---
- name: Gather the nodes that take part
  ansible.builtin.import_tasks: ../steps/begin.yml
  vars:
    __pytorch_reports: true
    __pytorch_versions: environments

- name: Choose each node's build of PyTorch
  torchyard.cluster._plan_environments:
    run: "{{ __pytorch_folder }}"
  register: __pytorch_plan
  run_once: true
  ignore_errors: true

- name: Build the environments
  ansible.builtin.import_tasks: ../steps/environments.yml

- name: Test the devices
  ansible.builtin.import_tasks: ../steps/probe.yml

- name: Compare the rates
  ansible.builtin.import_tasks: ../steps/compare.yml

- name: Accept the environments that proved themselves
  torchyard.cluster._approve_environments:
    run: "{{ __pytorch_folder }}"
  run_once: true
  ignore_errors: true  # noqa: ignore-errors
  tags: [pytorch_activate]

- name: Have each node record its named environments
  ansible.builtin.import_tasks: ../steps/switch.yml
  tags: [pytorch_activate]

- name: Report
  ansible.builtin.import_tasks: ../steps/report.yml
