---
- name: Fill the registry before any node exists
  tags: [pytorch_mirror]
  block:
    - name: Check the settings
      ansible.builtin.import_tasks: steps/settings.yml

    # The include is dynamic, so that run_once lands on a host that takes part.
    - name: Resolve, mirror and pin the images
      ansible.builtin.include_tasks: flows/local_repo.yml
