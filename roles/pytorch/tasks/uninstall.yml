---
- name: Remove what Torchyard made
  block:
    - name: Check the settings and survey the node
      ansible.builtin.import_tasks: steps/survey.yml

    # The include is dynamic, so that run_once lands on a host that takes part.
    - name: Clean the nodes, the registry and the hub
      ansible.builtin.include_tasks: flows/uninstall.yml
