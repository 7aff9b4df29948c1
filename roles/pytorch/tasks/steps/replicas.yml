---
# The first round starts the registry on every replica, and finds out which of them lack an image. In each later round, every
# registry that is whole fills one more. replica_round.yml comes back here, until there is nothing left to do.
- name: Fill the replicas
  tags: [pytorch_mirror, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_mirror') }}"]
  run_once: true
  block:
    - name: Choose the replicas that work in the next round
      torchyard.cluster._plan_replicas:
        run: "{{ __pytorch_folder }}"
        started: __pytorch_replicas_started
        ended: __pytorch_replicas_ended
      register: __pytorch_round
      delegate_to: "{{ __pytorch_run.mirror_host }}"
      delegate_facts: true
      become: "{{ __pytorch_run.runs_registry }}"
      ignore_errors: true

    - name: Run that round
      ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/replica_round.yml"
      when: __pytorch_round.replicas | default([]) | length > 0
