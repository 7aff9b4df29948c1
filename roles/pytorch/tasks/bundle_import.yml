---
- name: Fill the registry from a bundle
  tags: [pytorch_mirror]
  block:
    - name: Check the settings
      ansible.builtin.import_tasks: steps/settings.yml

    # The include is dynamic, so that run_once lands on a host that takes part.
    - name: Verify, import and pin the bundle
      ansible.builtin.include_tasks: flows/bundle_import.yml
