---
- name: Destroy
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the lab's machines
      ansible.builtin.command: python -m lab clear
      changed_when: true
