---
# The first round starts the registry on every replica, and finds out which of them lack an image. In each later round, every
# registry that is whole fills one more. The file includes itself until there is nothing left to do.

# Replicas need not be in the play, so the work is delegated. A loop takes them in turn, so all are started before any is waited for.
- name: Start the work on each replica
  torchyard.cluster._node: {module: _replica, only_start: true}
  loop: "{{ __pytorch_run.replicas }}"
  loop_control:
    loop_var: __pytorch_replica
  delegate_to: "{{ __pytorch_replica }}"
  delegate_facts: true
  become: true
  run_once: true
  ignore_errors: true
  ignore_unreachable: true

- name: Wait for each replica
  torchyard.cluster._node: {module: _replica}
  loop: "{{ __pytorch_run.replicas }}"
  loop_control:
    loop_var: __pytorch_replica
  delegate_to: "{{ __pytorch_replica }}"
  delegate_facts: true
  become: true
  run_once: true
  ignore_errors: true
  ignore_unreachable: true

- name: Choose the replicas that work in the next round
  torchyard.cluster._fleet: {step: mirroring.next_round}
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true

- name: Run that round
  ansible.builtin.include_tasks: steps/replicas.yml
  when: __pytorch_run.replicas | length > 0
  run_once: true
