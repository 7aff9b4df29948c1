---
- name: Check the inventory
  ansible.builtin.import_playbook: shared/guard.yml

- name: Survey the cluster, changing nothing
  hosts: "{{ groups | torchyard.cluster._hosts('nodes') }}"
  gather_facts: false
  tasks:
    - name: List hardware and problems
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        tasks_from: survey
