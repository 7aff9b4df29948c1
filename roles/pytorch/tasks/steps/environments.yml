---
- name: Install the environments in the hub, and keep their locks
  torchyard.cluster._build_environments:
    run: "{{ __pytorch_folder }}"
  when: __pytorch_plan.builder | default(none) is string
  delegate_to: "{{ __pytorch_plan.builder | default('localhost', true) }}"
  delegate_facts: true
  become: "{{ __pytorch_become }}"
  run_once: true
  ignore_errors: true  # noqa: ignore-errors
  tags: [pytorch_pull, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_pull') }}"]
