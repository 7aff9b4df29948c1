---
# The flow is in roles/pytorch/tasks/main.yml and flows/deploy.yml beside it: survey, plan, mirror, pull, verify, activate, report.
- name: Check the inventory
  ansible.builtin.import_playbook: shared/guard.yml
  vars:
    __pytorch_reports: true

- name: Deploy and verify PyTorch
  hosts: "{{ groups | torchyard.cluster._hosts('nodes') }}"
  gather_facts: false
  # The configured strategy, such as Mitogen's, but always in its linear form.
  strategy: "{{ lookup('ansible.builtin.config', 'DEFAULT_STRATEGY') | regex_replace('(free|host_pinned)$', 'linear') }}"
  tasks:
    - name: Put the right image on each node and test every device
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        rolespec_validate: false  # the role checks each node's settings, and a bad one reaches the report
