---
- name: Fill the registry from a bundle
  hosts: "{{ groups | torchyard.cluster._hosts('mirror') }}"
  gather_facts: false
  tasks:
    - name: Verify and import the bundle
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        tasks_from: bundle_import
