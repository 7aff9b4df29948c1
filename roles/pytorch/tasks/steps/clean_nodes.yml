---
- name: Gather the nodes that take part
  ansible.builtin.import_tasks: begin.yml

- name: Make sure that the lock file is this cluster's
  torchyard.cluster._plan_cleanup:
    run: "{{ __pytorch_folder }}"
  register: __pytorch_plan
  run_once: true
  ignore_errors: true

- name: Make sure that no other run is changing the cluster
  ansible.builtin.import_tasks: claim.yml

- name: Clean the node
  torchyard.cluster._node_cleanup:
    everything: "{{ __pytorch_uninstall }}"
    declared: "{{ __pytorch_orders.clean.declared }}"
  when: __pytorch_orders.clean is mapping
  register: __pytorch_cleanup
  become: true
  ignore_errors: true
  ignore_unreachable: true

- name: Find what nodes still need of the registry
  torchyard.cluster._plan_registry_cleanup:
    run: "{{ __pytorch_folder }}"
    cleanups: __pytorch_cleanup
    uninstall: "{{ __pytorch_uninstall }}"
  register: __pytorch_registry_plan
  run_once: true
  ignore_errors: true
