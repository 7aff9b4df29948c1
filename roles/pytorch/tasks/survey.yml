---
- name: List the cluster's hardware and problems
  block:
    - name: Check the settings and survey the node
      ansible.builtin.import_tasks: steps/survey.yml

    # The include is dynamic, so that run_once lands on a host that takes part.
    - name: Write the request for a bundle, and report
      ansible.builtin.include_tasks: flows/survey.yml
