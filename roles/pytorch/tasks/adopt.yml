---
- name: Rebuild the state folder
  block:
    - name: Check the settings and survey the node
      ansible.builtin.import_tasks: steps/survey.yml

    # The include is dynamic, so that run_once lands on a host that takes part.
    - name: Rebuild the lock file and the histories
      ansible.builtin.include_tasks: flows/adopt.yml
