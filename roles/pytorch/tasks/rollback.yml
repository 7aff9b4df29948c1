---
- name: Survey accelerators, container engine and images
  torchyard.cluster._stage:
    name: survey
  become: true

- name: Find each node's previous image
  torchyard.cluster._stage:
    name: plan_rollback
  run_once: true
  register: __pytorch_plan

- name: Return the lock file to the previous digests
  torchyard.cluster._stage:
    name: pin
  run_once: true

- name: Switch back to the previous image
  torchyard.cluster._stage:
    name: switch_back
  become: true

- name: Offer the hub to researchers
  ansible.builtin.include_tasks: parts/publish.yml
  when: __pytorch_plan.builder | default(none) is not none

- name: Test the devices
  ansible.builtin.import_tasks: parts/test.yml

- name: Report and give the verdict
  ansible.builtin.import_tasks: parts/report.yml
