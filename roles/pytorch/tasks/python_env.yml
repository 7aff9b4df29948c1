---
- name: Build, verify and publish environments
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags(ansible_skip_tags) }}"]
  vars:
    __pytorch_become: "{{ pytorch_hub is not match('~') }}"
  block:
    - name: Check the settings and survey the node
      torchyard.cluster._survey: {engine_setting: env_tool}
      register: __pytorch_survey
      become: "{{ __pytorch_become }}"
      ignore_errors: true
      ignore_unreachable: true

    - name: Build the environments, test every device, and report
      ansible.builtin.include_tasks: flows/python_env.yml
