---
- name: List the cluster's hardware and problems
  block:
    - name: Check the settings and survey the node
      torchyard.cluster._survey:
      register: __pytorch_survey
      become: "{{ __pytorch_become }}"
      ignore_errors: true
      ignore_unreachable: true

    - name: Write the request for a bundle, and report
      ansible.builtin.include_tasks: flows/survey.yml
