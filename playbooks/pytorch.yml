---
# The flow is in roles/pytorch/tasks/main.yml: survey, resolve and plan, mirror, pull, verify, activate, report.
- name: Check the inventory
  ansible.builtin.import_playbook: shared/guard.yml

- name: Deploy and verify PyTorch
  hosts: "{{ groups | torchyard.cluster._hosts('nodes') }}"
  gather_facts: false
  roles:
    - torchyard.cluster.pytorch
