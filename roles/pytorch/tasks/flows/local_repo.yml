---
- name: Gather the hosts that take part
  torchyard.cluster._fleet:
    step: beginning.begin
    has_nodes: false
  run_once: true

- name: Resolve the wanted vendors' tags to digests
  torchyard.cluster._fleet: {step: mirroring.plan}
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true

- name: Make sure that no other run is changing the cluster
  ansible.builtin.import_tasks: ../steps/claim.yml

- name: Mirror the images into the registry
  torchyard.cluster._fleet: {step: mirroring.mirror}
  when: __pytorch_run.needs.mirror
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true

- name: Pin the digests
  ansible.builtin.import_tasks: ../steps/pin.yml

- name: If there are replicas, fill them
  ansible.builtin.include_tasks: steps/replicas.yml
  when: __pytorch_run.needs.replicas
  run_once: true

- name: List what the registry holds
  torchyard.cluster._fleet: {step: mirroring.report}
  run_once: true
  ignore_errors: true

- name: Give the verdict
  ansible.builtin.import_tasks: ../steps/verdict.yml
