---
- name: Clean up
  hosts: pytorch_nodes
  gather_facts: false
  tasks:
    - name: Remove the image, the launcher and the registry
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        tasks_from: uninstall
      vars:
        pytorch_remove_registry_data: true
