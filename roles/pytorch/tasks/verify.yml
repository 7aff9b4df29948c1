---
- name: Test the active images
  tags: [pytorch_verify]
  block:
    - name: Check the settings and survey the node
      torchyard.cluster._survey:
      register: __pytorch_survey
      become: "{{ __pytorch_become }}"
      ignore_errors: true
      ignore_unreachable: true

    - name: Test every device, and report
      ansible.builtin.include_tasks: flows/verify.yml
