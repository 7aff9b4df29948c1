---
- name: Fill the registry from a bundle
  tags: [pytorch_mirror]
  block:
    - name: Check the settings
      torchyard.cluster._survey: {visits: false}
      register: __pytorch_survey
      become: false
      ignore_errors: true
      ignore_unreachable: true

    - name: Verify, import and pin the bundle
      ansible.builtin.include_tasks: flows/bundle_import.yml
