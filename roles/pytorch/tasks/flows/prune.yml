---
- name: Remove our old images from the nodes
  ansible.builtin.import_tasks: ../steps/clean_nodes.yml
  vars:
    __pytorch_uninstall: false

- name: Remove our old images from the registry
  torchyard.cluster._registry_cleanup:
    uninstall: false
    cluster: "{{ __pytorch_registry_plan.cluster }}"
    known: "{{ __pytorch_registry_plan.known }}"
    keep: "{{ __pytorch_registry_plan.keep }}"
    absent_nodes: "{{ __pytorch_registry_plan.absent_nodes }}"
    storage: "{{ __pytorch_registry_plan.registry.registry_storage }}"
    push_port: "{{ __pytorch_registry_plan.registry.registry_push_port }}"
    image: "{{ __pytorch_registry_plan.registry.registry_image }}"
  when: __pytorch_registry_plan.proceed | default(false)
  register: __pytorch_registry_cleanup
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true
  ignore_unreachable: true

- name: Clean the replicas
  ansible.builtin.import_tasks: ../steps/clean_replicas.yml
  vars:
    __pytorch_uninstall: false

- name: Report
  ansible.builtin.import_tasks: ../steps/report_cleanup.yml
  vars:
    __pytorch_uninstall: false
