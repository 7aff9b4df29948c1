---
- name: Write a bundle for a site inside an air gap
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Download the images that the site needs
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        tasks_from: bundle_export
