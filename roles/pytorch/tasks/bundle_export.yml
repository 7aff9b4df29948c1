---
- name: Write a bundle
  block:
    - name: Check the settings
      ansible.builtin.import_tasks: steps/settings.yml

    # The include is dynamic, so that run_once lands on a host that takes part.
    - name: Download the images and seal the bundle
      ansible.builtin.include_tasks: flows/bundle_export.yml
