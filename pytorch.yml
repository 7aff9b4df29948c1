---
- name: Deploy and verify PyTorch
  ansible.builtin.import_playbook: playbooks/pytorch.yml
