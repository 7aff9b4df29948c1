---
- name: Gather the nodes that take part
  ansible.builtin.import_tasks: ../steps/begin.yml
  vars:
    __pytorch_reports: true

- name: Compare each node's active image with the lock file
  torchyard.cluster._plan_verify:
    run: "{{ __pytorch_folder }}"
  register: __pytorch_plan
  run_once: true
  ignore_errors: true

- name: Test the devices
  ansible.builtin.import_tasks: ../steps/probe.yml

- name: Compare the rates
  ansible.builtin.import_tasks: ../steps/compare.yml

- name: Report
  ansible.builtin.import_tasks: ../steps/report.yml
