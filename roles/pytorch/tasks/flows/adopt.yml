---
- name: Gather the nodes that take part
  ansible.builtin.import_tasks: ../steps/begin.yml

- name: Work out the lock file from the nodes and the registry
  torchyard.cluster._plan_adopt:
    run: "{{ __pytorch_folder }}"
  register: __pytorch_plan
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
  ansible.builtin.import_tasks: ../steps/switch.yml

- name: Write the histories, and list what was adopted
  torchyard.cluster._report_adopt:
    run: "{{ __pytorch_folder }}"
    switches: __pytorch_switch
  run_once: true
  ignore_errors: true  # noqa: ignore-errors

- name: Give the verdict
  ansible.builtin.import_tasks: ../steps/verdict.yml
