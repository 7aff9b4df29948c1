---
- name: Gather the nodes that take part
  ansible.builtin.import_tasks: ../steps/begin.yml
  vars:
    __pytorch_reports: true

- name: Find what the lock file and each node go back to
  torchyard.cluster._plan_rollback:
    run: "{{ __pytorch_folder }}"
  register: __pytorch_plan
  run_once: true
  ignore_errors: true

- name: Make sure that no other run is changing the cluster
  ansible.builtin.import_tasks: ../steps/claim.yml

- name: Return the lock file to the previous digests, unless only some nodes go back
  ansible.builtin.import_tasks: ../steps/pin.yml

- name: Pull the earlier image where a node lacks it
  ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/fetch.yml"
  when: __pytorch_plan.needs_mirror | default(false)
  run_once: "{{ not __pytorch_plan.needs_mirror | default(false) }}"

- name: Switch back to the previous deployment
  ansible.builtin.import_tasks: ../steps/switch.yml

- name: Test the devices
  ansible.builtin.import_tasks: ../steps/probe.yml
  vars:
    __pytorch_depends_on: "{{ __pytorch_switch }}"

- name: Compare the rates
  ansible.builtin.import_tasks: ../steps/compare.yml

- name: Report
  ansible.builtin.import_tasks: ../steps/report.yml
