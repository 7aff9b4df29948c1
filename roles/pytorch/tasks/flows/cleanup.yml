---
- name: Gather the hosts that take part
  torchyard.cluster._fleet:
    step: beginning.begin
    versions: held
  run_once: true

- name: Make sure that the lock file is this cluster's
  torchyard.cluster._fleet:
    step: cleaning.plan
    uninstall: "{{ __pytorch_uninstall }}"
  run_once: true
  ignore_errors: true

- name: Make sure that no other run is changing the cluster
  ansible.builtin.import_tasks: ../steps/claim.yml

- name: Clean the node
  torchyard.cluster._node: {module: _node_cleanup}
  when: "'_node_cleanup' in __pytorch_own.modules"
  become: true
  ignore_errors: true
  ignore_unreachable: true

- name: Clean the registry of what no node needs
  torchyard.cluster._fleet: {step: cleaning.clean_registry}
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true

- name: Do the same on each replica
  torchyard.cluster._node: {module: _registry_cleanup}
  loop: "{{ __pytorch_run.replicas }}"
  loop_control:
    loop_var: __pytorch_replica
  delegate_to: "{{ __pytorch_replica }}"
  delegate_facts: true
  become: true
  run_once: true
  ignore_errors: true
  ignore_unreachable: true

- name: If there is a hub, clean it
  torchyard.cluster._fleet: {step: cleaning.clean_hub}
  when: __pytorch_run.needs.builder
  delegate_to: "{{ __pytorch_run.builder }}"
  delegate_facts: true
  become: "{{ __pytorch_run.builder_needs_root }}"
  run_once: true
  ignore_errors: true

- name: List what was removed
  torchyard.cluster._fleet: {step: cleaning.report}
  run_once: true
  ignore_errors: true

- name: Give the verdict
  ansible.builtin.import_tasks: ../steps/verdict.yml
