---
# A replica keeps what our registry has kept. Only that has the cluster's record of absent nodes and waiting bundles.
- name: Do the same on each replica
  torchyard.cluster._registry_cleanup:
    uninstall: "{{ __pytorch_uninstall }}"
    cluster: "{{ __pytorch_registry_plan.cluster }}"
    known: "{{ __pytorch_registry_plan.known }}"
    keep: "{{ __pytorch_registry_cleanup.kept | default(__pytorch_registry_plan.keep | default([])) }}"
    storage: "{{ __pytorch_registry_plan.replicas[__pytorch_replica].registry_storage }}"
    push_port: "{{ __pytorch_registry_plan.replicas[__pytorch_replica].registry_push_port }}"
    image: "{{ __pytorch_registry_plan.replicas[__pytorch_replica].registry_image }}"
    remove_data: "{{ lookup('torchyard.cluster._setting', 'pytorch_remove_registry_data') }}"
  loop: "{{ __pytorch_registry_plan.replicas | default({}) | list }}"
  loop_control:
    loop_var: __pytorch_replica
  register: __pytorch_replica_cleanups
  delegate_to: "{{ __pytorch_replica | default('localhost') }}"
  delegate_facts: true
  become: true
  run_once: true
  ignore_errors: true
  ignore_unreachable: true
