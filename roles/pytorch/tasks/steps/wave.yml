---
- name: Start the pulls, so that they need not wait for a fork
  ansible.builtin.import_tasks: pull_listed.yml
  vars:
    __pytorch_pull_limit: 0
    __pytorch_only_start: true
  when: __pytorch_orders.starts_ahead

- name: Follow the pulls to their end
  ansible.builtin.import_tasks: pull_listed.yml
  vars:
    __pytorch_pull_limit: 0
