---
- name: Build, verify and publish environments
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]
  vars:
    __pytorch_become: "{{ pytorch_hub is not match('~') }}"
  block:
    - name: Check the settings and survey the node
      ansible.builtin.import_tasks: steps/survey.yml
      vars:
        __pytorch_engine: "{{ lookup('torchyard.cluster._setting', 'pytorch_env_tool') }}"

    # The include is dynamic, so that run_once lands on a host that takes part.
    - name: Build the environments, test every device, and report
      ansible.builtin.include_tasks: flows/python_env.yml
