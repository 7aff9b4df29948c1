---
# Replicas need not be in the play, so the work is delegated. A loop takes them in turn, so all are started before any is waited for.
- name: Work on the replicas side by side
  tags: [pytorch_mirror, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_mirror') }}"]
  delegate_to: "{{ __pytorch_replica | default('localhost') }}"
  delegate_facts: true
  become: true
  run_once: true
  ignore_errors: true  # noqa: ignore-errors
  ignore_unreachable: true
  block:
    - name: Start the work on each replica
      torchyard.cluster._replica:
        run: "{{ __pytorch_folder }}"
        only_start: true
      loop: "{{ __pytorch_round.replicas }}"
      loop_control:
        loop_var: __pytorch_replica
      register: __pytorch_replicas_started

    - name: Wait for each replica
      torchyard.cluster._replica:
        run: "{{ __pytorch_folder }}"
      loop: "{{ __pytorch_replicas_started.results | selectattr('progress', 'defined') | map(attribute='__pytorch_replica') | list }}"
      loop_control:
        loop_var: __pytorch_replica
      register: __pytorch_replicas_ended

- name: Go on with the next round
  ansible.builtin.import_tasks: replicas.yml
