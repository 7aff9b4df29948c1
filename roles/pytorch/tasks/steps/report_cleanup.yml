---
# clean_hub.yml removes what no module offers, or in an uninstall all that we published.
- name: Run the steps that the plan adds before the report
  ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/{{ __pytorch_step }}.yml"
  loop: "{{ __pytorch_plan.steps_before_report | default([]) }}"
  loop_control:
    loop_var: __pytorch_step

- name: List what was removed
  torchyard.cluster._report_cleanup:
    run: "{{ __pytorch_folder }}"
    registry_cleanup: __pytorch_registry_cleanup
    replica_cleanups: __pytorch_replica_cleanups
    uninstall: "{{ __pytorch_uninstall }}"
  run_once: true
  ignore_errors: true  # noqa: ignore-errors

- name: Give the verdict
  ansible.builtin.import_tasks: verdict.yml
