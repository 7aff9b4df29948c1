---
- name: Fill the registry before any node exists
  hosts: "{{ groups | torchyard.cluster._hosts('mirror') }}"
  gather_facts: false
  tasks:
    - name: Mirror the images that the settings select
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        tasks_from: local_repo
