---
- name: Gather the hosts that take part
  torchyard.cluster._fleet: {step: beginning.begin}
  run_once: true

- name: List the environments that the site needs
  torchyard.cluster._fleet: {step: surveying.list_environments}
  run_once: true
  ignore_errors: true

- name: If there are any, ask the builder what their packages must fit
  torchyard.cluster._fleet: {step: surveying.ask_builder}
  when: __pytorch_run.needs.builder
  delegate_to: "{{ __pytorch_run.builder }}"
  delegate_facts: true
  become: "{{ __pytorch_run.builder_needs_root }}"
  run_once: true
  ignore_errors: true

- name: Write the request for a bundle
  torchyard.cluster._fleet: {step: surveying.write_request}
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true

- name: List the cluster's hardware and problems
  torchyard.cluster._fleet: {step: surveying.report}
  run_once: true
  ignore_errors: true

- name: Give the verdict
  ansible.builtin.import_tasks: ../steps/verdict.yml
