---
- name: Begin the run
  ansible.builtin.import_tasks: ../steps/begin_without_nodes.yml

- name: Resolve the wanted vendors' tags to digests
  torchyard.cluster._plan_mirror:
    run: "{{ __pytorch_folder }}"
  register: __pytorch_plan
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true

- name: Make sure that no other run is changing the cluster
  ansible.builtin.import_tasks: ../steps/claim.yml

- name: Fill the registry
  ansible.builtin.import_tasks: ../steps/mirror.yml
  vars:
    __pytorch_mirror_resolved: "{{ lookup('ansible.builtin.file', __pytorch_plan.images_file) | from_json }}"

- name: Pin the digests
  ansible.builtin.import_tasks: ../steps/pin.yml

- name: Fill the replicas
  ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/replicas.yml"
  when: __pytorch_plan.has_replicas | default(false)

- name: List what the registry holds
  torchyard.cluster._report_mirror:
    run: "{{ __pytorch_folder }}"
  run_once: true
  ignore_errors: true  # noqa: ignore-errors

- name: Give the verdict
  ansible.builtin.import_tasks: ../steps/verdict.yml
