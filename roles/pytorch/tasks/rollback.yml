---
- name: Return to the previous images
  tags: [pytorch_activate]
  block:
    - name: Check the settings and survey the node
      torchyard.cluster._survey:
      register: __pytorch_survey
      become: "{{ __pytorch_become }}"
      ignore_errors: true
      ignore_unreachable: true

    - name: Switch back, test every device, and report
      ansible.builtin.include_tasks: flows/rollback.yml
