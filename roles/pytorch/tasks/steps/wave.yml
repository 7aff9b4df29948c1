---
- name: Start the pulls ahead, if the wave has more nodes than there are forks
  ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/pull_listed.yml"
  vars:
    __pytorch_pull_limit: 0
    __pytorch_only_start: true
  when: __pytorch_orders.starts_ahead
  run_once: "{{ not __pytorch_orders.starts_ahead }}"

- name: Follow the pulls to their end
  ansible.builtin.import_tasks: pull_listed.yml
  vars:
    __pytorch_pull_limit: 0
