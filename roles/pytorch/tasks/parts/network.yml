---
- name: Group the working nodes by image
  torchyard.cluster._stage:
    name: form_groups
  run_once: true

- name: Start the all-reduce across nodes
  torchyard.cluster._stage:
    name: join_group
  become: "{{ __pytorch_become }}"

- name: Wait for the all-reduce
  torchyard.cluster._stage:
    name: await_group
  become: "{{ __pytorch_become }}"

- name: Find the ranks that did not join
  torchyard.cluster._stage:
    name: judge_groups
  run_once: true
