---
- name: Rebuild the state folder
  block:
    - name: Check the settings and survey the node
      torchyard.cluster._survey:
      register: __pytorch_survey
      become: "{{ __pytorch_become }}"
      ignore_errors: true
      ignore_unreachable: true

    - name: Rebuild the lock file and the histories
      ansible.builtin.include_tasks: flows/adopt.yml
