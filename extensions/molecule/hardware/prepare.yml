---
- name: Prepare
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Simulate accelerators
      ansible.builtin.command: python -m lab simulate {{ item }}
      loop: [node1 nvidia, node2 amd, node3 gaudi]
      changed_when: true
