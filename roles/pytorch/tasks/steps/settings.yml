---
- name: Check the settings
  torchyard.cluster._settings:
    last_run: "{{ __pytorch_folder }}"
  register: __pytorch_settings
  ignore_errors: true
