---
- name: Verify that every device computes correctly
  torchyard.cluster._stage:
    name: verify
  become: "{{ __pytorch_become }}"
  throttle: "{{ pytorch_verify_concurrency }}"

- name: Compare each device with its peers, its past and its datasheet
  torchyard.cluster._stage:
    name: compare
  run_once: true
  register: __pytorch_comparison

- name: Look closer at slow devices, and at the network if asked
  ansible.builtin.include_tasks: parts/{{ __pytorch_detour }}.yml  # again.yml, network.yml
  loop: "{{ __pytorch_comparison.detours | default([]) }}"
  loop_control:
    loop_var: __pytorch_detour
