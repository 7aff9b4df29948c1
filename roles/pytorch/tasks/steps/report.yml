---
# publish.yml offers the hub to researchers.
- name: Run the steps that the plan adds before the report
  ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/{{ __pytorch_step }}.yml"
  loop: "{{ __pytorch_plan.steps_before_report | default([]) }}"
  loop_control:
    loop_var: __pytorch_step
  tags: [pytorch_activate]

- name: Write the report
  torchyard.cluster._report:
    run: "{{ __pytorch_folder }}"
    switches: __pytorch_switch
    profiles: __pytorch_profile
  run_once: true
  ignore_errors: true
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]

- name: Give the verdict
  ansible.builtin.import_tasks: verdict.yml
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]
