---
- name: Gather the hosts that take part
  torchyard.cluster._fleet:
    step: beginning.begin
    versions: held
  run_once: true

- name: Work out the lock file from the nodes and the registry
  torchyard.cluster._fleet: {step: adopting.plan}
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true

- name: Make sure that no other run is changing the cluster
  ansible.builtin.import_tasks: ../steps/claim.yml

- name: Pin the digests
  ansible.builtin.import_tasks: ../steps/pin.yml

- name: Have each node record its cluster, and keep its image
  torchyard.cluster._node: {module: image_activate}
  when: "'image_activate' in __pytorch_own.modules"
  run_once: "{{ not __pytorch_run.needs.switch }}"
  become: true
  ignore_errors: true
  ignore_unreachable: true

- name: Write the histories, and list what was adopted
  torchyard.cluster._fleet: {step: adopting.report}
  run_once: true
  ignore_errors: true

- name: Give the verdict
  ansible.builtin.import_tasks: ../steps/verdict.yml
