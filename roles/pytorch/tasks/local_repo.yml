---
- name: Fill the registry before any node exists
  tags: [pytorch_mirror]
  block:
    - name: Check the settings
      torchyard.cluster._survey: {visits: false}
      register: __pytorch_survey
      become: false
      ignore_errors: true
      ignore_unreachable: true

    - name: Resolve, mirror and pin the images
      ansible.builtin.include_tasks: flows/local_repo.yml
