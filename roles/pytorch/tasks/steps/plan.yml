---
- name: Gather the nodes that take part
  torchyard.cluster._begin:
    earlier_run: __pytorch_run
    settings: __pytorch_settings
    survey: __pytorch_survey
    prepared: __pytorch_prepared
    reports: true
  register: __pytorch_run
  run_once: true

- name: Resolve tags to digests and choose each node's image
  torchyard.cluster._plan:
    run: "{{ __pytorch_folder }}"
  register: __pytorch_plan
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true

- name: Make sure that no other run is changing the cluster
  ansible.builtin.import_tasks: claim.yml
