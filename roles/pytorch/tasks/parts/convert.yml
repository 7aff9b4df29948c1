---
- name: Convert each image to a SIF file in the hub
  torchyard.cluster._stage:
    name: convert
  delegate_to: "{{ __pytorch_plan.builder }}"
  delegate_facts: true
  become: "{{ __pytorch_become }}"
  run_once: true
