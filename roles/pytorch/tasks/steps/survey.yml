---
- name: Check the settings
  ansible.builtin.import_tasks: settings.yml

- name: Survey accelerators, engine and free disk
  torchyard.cluster.node_info:
    engine: "{{ __pytorch_engine | default(lookup('torchyard.cluster._setting', 'pytorch_engine')) }}"
    other_engines: "{{ __pytorch_settings.other_engines }}"
  module_defaults:  # One expression costs each host less than seven.
    torchyard.cluster.node_info: >-
      {{ lookup('torchyard.cluster._setting',
                containerd_namespace='pytorch_containerd_namespace',
                containerd_address='pytorch_containerd_address',
                apptainer_program='pytorch_apptainer_program',
                hub='pytorch_hub',
                vendor='pytorch_vendor',
                ignore_devices='pytorch_ignore_devices',
                detect_timeout='pytorch_detect_timeout') }}
  when: __pytorch_settings.node is defined
  register: __pytorch_survey
  failed_when: __pytorch_survey is failed or __pytorch_survey.engine is none
  become: "{{ __pytorch_become }}"
  ignore_errors: true
  ignore_unreachable: true
