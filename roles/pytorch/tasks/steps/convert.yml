---
- name: Convert each image to a SIF file in the hub
  torchyard.cluster._convert:
    run: "{{ __pytorch_folder }}"
  delegate_to: "{{ __pytorch_plan.builder }}"
  delegate_facts: true
  become: "{{ __pytorch_become }}"
  run_once: true
  ignore_errors: true  # noqa: ignore-errors
  tags: [pytorch_pull, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_pull') }}"]
