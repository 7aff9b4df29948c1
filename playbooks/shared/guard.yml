---
- name: Check the inventory
  hosts: all:localhost
  gather_facts: false
  tasks:
    - name: Make sure that there is a node to work on
      torchyard.cluster._stage:
        name: guard
      run_once: true
