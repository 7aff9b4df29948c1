---
# Each node is surveyed here. flows/deploy.yml has every other step, in order.
#
# Those steps cannot stand in this file, which Ansible imports statically. A task that runs once would be skipped for all hosts if
# the first one skipped the role. And ansible-core 2.22 keeps a task's run_once from one batch for the next.
- name: Put the right image on each node, and prove it
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags(ansible_skip_tags) }}"]
  block:
    - name: Check the settings and survey the node
      torchyard.cluster._survey: {installs: true}
      register: __pytorch_survey
      become: "{{ __pytorch_become }}"
      ignore_errors: true
      ignore_unreachable: true

    - name: Deploy and verify
      ansible.builtin.include_tasks: flows/deploy.yml
