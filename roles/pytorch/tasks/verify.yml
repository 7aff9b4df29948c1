---
- name: Survey accelerators, container engine and active image
  torchyard.cluster._stage:
    name: survey
  become: true

- name: Compare each node's active image with the lock file
  torchyard.cluster._stage:
    name: plan_active
  run_once: true

- name: Test the devices
  ansible.builtin.import_tasks: parts/test.yml

- name: Report and give the verdict
  ansible.builtin.import_tasks: parts/report.yml
