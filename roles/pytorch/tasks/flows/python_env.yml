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
  vars:
    __pytorch_to_probe: "{{ __pytorch_orders.probe }}"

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

# Where nodes use the hub, publish.yml first offers it to researchers.
- name: Report
  ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/{{ __pytorch_step }}.yml"
  loop: "{{ __pytorch_plan.steps_before_report | default([]) + ['report'] }}"
  loop_control:
    loop_var: __pytorch_step
