---
- name: Test the active images
  tags: [pytorch_verify]
  block:
    - name: Check the settings and survey the node
      ansible.builtin.import_tasks: steps/survey.yml

    # The include is dynamic, so that run_once lands on a host that takes part.
    - name: Test every device, and report
      ansible.builtin.include_tasks: flows/verify.yml
