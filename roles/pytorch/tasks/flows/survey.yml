---
- name: Gather the nodes that take part
  ansible.builtin.import_tasks: ../steps/begin.yml
  vars:
    __pytorch_versions: declared

- name: List the environments that the site needs
  torchyard.cluster._plan_request:
    run: "{{ __pytorch_folder }}"
  register: __pytorch_plan
  run_once: true
  ignore_errors: true

- name: Ask the builder what their packages must fit
  torchyard.cluster._survey_builder:
    run: "{{ __pytorch_folder }}"
  when: __pytorch_plan.builder | default(none) is string
  delegate_to: "{{ __pytorch_plan.builder | default('localhost', true) }}"
  delegate_facts: true
  become: "{{ __pytorch_plan.builder_needs_root | default(false) }}"
  run_once: true
  ignore_errors: true  # noqa: ignore-errors

- name: Write the request for a bundle
  torchyard.cluster._write_request:
    run: "{{ __pytorch_folder }}"
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true  # noqa: ignore-errors

- name: List the cluster's hardware and problems
  torchyard.cluster._report_survey:
    run: "{{ __pytorch_folder }}"
  run_once: true
  ignore_errors: true  # noqa: ignore-errors

- name: Give the verdict
  ansible.builtin.import_tasks: ../steps/verdict.yml
