---
- name: Begin the run
  ansible.builtin.import_tasks: ../steps/begin_without_nodes.yml

- name: Choose the images and environments, download them and seal the bundle
  torchyard.cluster._export_bundle:
    run: "{{ __pytorch_folder }}"
  run_once: true
  ignore_errors: true  # noqa: ignore-errors
  vars:
    ansible_become: false  # The bundle belongs to whoever runs the playbook.

- name: Give the verdict
  ansible.builtin.import_tasks: ../steps/verdict.yml
