---
- name: Check the inventory
  ansible.builtin.import_playbook: shared/guard.yml
  vars:
    __pytorch_reports: true

- name: Offer PyTorch to researchers as a conda environment or a venv
  hosts: "{{ groups | torchyard.cluster._hosts('nodes') }}"
  gather_facts: false
  # The configured strategy, such as Mitogen's, but always in its linear form.
  strategy: "{{ lookup('ansible.builtin.config', 'DEFAULT_STRATEGY') | regex_replace('(free|host_pinned)$', 'linear') }}"
  tasks:
    - name: Build, verify and publish the right environment for each node
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        tasks_from: python_env
        rolespec_validate: false  # the role checks each node's settings, and a bad one reaches the report
