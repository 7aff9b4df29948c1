---
- name: Check the inventory
  ansible.builtin.import_playbook: shared/guard.yml

- name: Remove what Torchyard made
  hosts: "{{ groups | torchyard.cluster._hosts('nodes') }}"
  gather_facts: false
  tasks:
    - name: Remove images, launcher and registry
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        tasks_from: uninstall
