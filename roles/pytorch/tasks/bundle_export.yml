---
- name: Choose the images, download them and seal the bundle
  torchyard.cluster._stage:
    name: export
  run_once: true
  vars:
    ansible_become: false  # The bundle belongs to whoever runs the playbook.
