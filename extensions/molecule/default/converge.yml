---
- name: Converge
  ansible.builtin.import_playbook: torchyard.cluster.pytorch
