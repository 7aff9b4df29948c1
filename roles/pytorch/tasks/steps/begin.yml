---
- name: Gather the nodes that take part
  torchyard.cluster._begin:
    earlier_run: __pytorch_run
    settings: __pytorch_settings
    survey: __pytorch_survey
    versions: "{{ __pytorch_versions | default('held') }}"
    reports: "{{ __pytorch_reports | default(false) }}"
  register: __pytorch_run
  run_once: true
