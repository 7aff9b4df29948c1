---
- name: Write a bundle
  block:
    - name: Check the settings
      torchyard.cluster._survey: {visits: false}
      register: __pytorch_survey
      become: false
      ignore_errors: true
      ignore_unreachable: true

    - name: Download the images and seal the bundle
      ansible.builtin.include_tasks: flows/bundle_export.yml
