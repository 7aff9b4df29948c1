---
- name: Clean the hub
  torchyard.cluster._clean_hub:
    run: "{{ __pytorch_folder }}"
    uninstall: "{{ __pytorch_uninstall }}"
  delegate_to: "{{ __pytorch_plan.builder }}"
  delegate_facts: true
  become: "{{ __pytorch_plan.builder_needs_root }}"
  run_once: true
  ignore_errors: true  # noqa: ignore-errors
