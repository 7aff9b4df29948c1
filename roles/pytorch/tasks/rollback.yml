---
- name: Return to the previous images
  tags: [pytorch_activate]
  block:
    - name: Check the settings and survey the node
      ansible.builtin.import_tasks: steps/survey.yml

    # The include is dynamic, so that run_once lands on a host that takes part.
    - name: Switch back, test every device, and report
      ansible.builtin.include_tasks: flows/rollback.yml
