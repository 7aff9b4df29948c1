---
- name: Create
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start an upstream registry, a head and three nodes
      ansible.builtin.command: python -m lab up 3
      changed_when: true
