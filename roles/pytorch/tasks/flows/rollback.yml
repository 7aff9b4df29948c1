---
- name: Gather the nodes that take part
  ansible.builtin.import_tasks: ../steps/begin.yml

- name: Find each node's previous image
  torchyard.cluster._plan_rollback:
    run: "{{ __pytorch_folder }}"
  register: __pytorch_plan
  run_once: true
  ignore_errors: true

- name: Return the lock file to the previous digests
  torchyard.cluster._pin:
    run: "{{ __pytorch_folder }}"
  run_once: true
  ignore_errors: true  # noqa: ignore-errors

- name: Switch back to the previous image
  torchyard.cluster.image_activate:
    deployment: "{{ __pytorch_orders.switch_to }}"
    rollback: true
  when: __pytorch_orders.switch_to is mapping
  register: __pytorch_switch
  become: true
  ignore_errors: true
  ignore_unreachable: true

- name: Test the devices
  ansible.builtin.import_tasks: ../steps/probe.yml
  vars:
    __pytorch_to_probe: "{{ __pytorch_orders.probe }}"
    __pytorch_depends_on: "{{ __pytorch_switch }}"

- name: Compare the rates
  ansible.builtin.import_tasks: ../steps/compare.yml

# Where nodes use the hub, publish.yml first offers it to researchers.
- name: Report
  ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/{{ __pytorch_step }}.yml"
  loop: "{{ __pytorch_plan.steps_before_report | default([]) + ['report'] }}"
  loop_control:
    loop_var: __pytorch_step
