---
- name: Measure slow devices again, with their neighbours under load
  ansible.builtin.import_tasks: probe.yml

- name: Name the devices that were slow twice
  torchyard.cluster._judge_slow:
    run: "{{ __pytorch_folder }}"
    measurements: pytorch_verify_result
  run_once: true
  ignore_errors: true  # noqa: ignore-errors
