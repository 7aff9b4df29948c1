---
- name: Pull the image again
  ansible.builtin.import_tasks: waves.yml

- name: Test the devices in the new copy
  ansible.builtin.import_tasks: probe.yml

- name: Compare the rates
  ansible.builtin.import_tasks: compare.yml
