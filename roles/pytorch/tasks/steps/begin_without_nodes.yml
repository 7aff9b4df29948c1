---
- name: Begin the run
  torchyard.cluster._begin:
    earlier_run: __pytorch_run
    settings: __pytorch_settings
  register: __pytorch_run
  run_once: true
