---
- name: Use the role pytorch_pull
  ansible.builtin.import_role:
    name: torchyard.cluster.pytorch_pull
    rolespec_validate: false  # The settings have been checked.
  vars:
    pytorch_pull_image: "{{ __pytorch_to_pull.name }}"
    pytorch_pull_digest: "{{ __pytorch_to_pull.digest }}"
    pytorch_pull_registry: "{{ __pytorch_to_pull.registry or {} }}"
    __pytorch_pull_replicas: "{{ __pytorch_to_pull.replicas }}"
    __pytorch_pull_engine: "{{ __pytorch_to_pull.engine }}"
    __pytorch_pull_reference: "{{ __pytorch_to_pull.reference }}"
    __pytorch_pull_layers: "{{ __pytorch_to_pull.layers }}"
    __pytorch_pull_progress_dir: "{{ __pytorch_to_pull.progress_dir }}"
  when: __pytorch_to_pull is mapping
  ignore_errors: true  # noqa: ignore-errors
  ignore_unreachable: true
