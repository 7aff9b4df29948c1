---
- name: Remove the launcher, our images and our files from the nodes
  ansible.builtin.import_tasks: ../steps/clean_nodes.yml
  vars:
    __pytorch_uninstall: true

- name: Remove the registry, once no node and no other cluster uses it
  torchyard.cluster._registry_cleanup:
    uninstall: true
    cluster: "{{ __pytorch_registry_plan.cluster }}"
    known: "{{ __pytorch_registry_plan.known }}"
    storage: "{{ __pytorch_registry_plan.registry.registry_storage }}"
    push_port: "{{ __pytorch_registry_plan.registry.registry_push_port }}"
    image: "{{ __pytorch_registry_plan.registry.registry_image }}"
    remove_data: "{{ lookup('torchyard.cluster._setting', 'pytorch_remove_registry_data') }}"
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
    __pytorch_uninstall: true

- name: Report
  ansible.builtin.import_tasks: ../steps/report_cleanup.yml
  vars:
    __pytorch_uninstall: true
