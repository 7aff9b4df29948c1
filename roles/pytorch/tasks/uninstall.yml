---
- name: Remove what Torchyard made
  vars:
    __pytorch_uninstall: true
  block:
    - name: Check the settings and survey the node
      torchyard.cluster._survey:
      register: __pytorch_survey
      become: "{{ __pytorch_become }}"
      ignore_errors: true
      ignore_unreachable: true

    - name: Clean the nodes, the registry and the hub
      ansible.builtin.include_tasks: flows/cleanup.yml
