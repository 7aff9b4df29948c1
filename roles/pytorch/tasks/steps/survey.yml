---
- name: Check the settings
  ansible.builtin.import_tasks: settings.yml

- name: Survey accelerators, engine and free disk
  torchyard.cluster.node_info:
    engine: "{{ __pytorch_engine | default(lookup('torchyard.cluster._setting', 'pytorch_engine')) }}"
    other_engines: "{{ __pytorch_settings.other_engines }}"
    containerd_namespace: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_namespace') }}"
    containerd_address: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_address') }}"
    apptainer_program: "{{ lookup('torchyard.cluster._setting', 'pytorch_apptainer_program') }}"
    hub: "{{ lookup('torchyard.cluster._setting', 'pytorch_hub') }}"
    vendor: "{{ lookup('torchyard.cluster._setting', 'pytorch_vendor') }}"
    ignore_devices: "{{ lookup('torchyard.cluster._setting', 'pytorch_ignore_devices') }}"
    detect_timeout: "{{ lookup('torchyard.cluster._setting', 'pytorch_detect_timeout') }}"
  when: __pytorch_settings.node is defined
  register: __pytorch_survey
  failed_when: __pytorch_survey is failed or __pytorch_survey.engine is none
  become: "{{ __pytorch_become }}"
  ignore_errors: true
  ignore_unreachable: true
