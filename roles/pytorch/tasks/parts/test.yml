---
- name: Verify that every device computes correctly
  torchyard.cluster._stage:
    name: verify
  become: true
  throttle: "{{ pytorch_verify_concurrency }}"

- name: Compare each device with its peers, its past and its datasheet
  torchyard.cluster._stage:
    name: compare
  run_once: true

- name: Measure slow devices again
  torchyard.cluster._stage:
    name: measure_again
  become: true
  throttle: "{{ pytorch_verify_concurrency }}"

- name: Test the network between nodes
  ansible.builtin.include_tasks: parts/network.yml
  when: pytorch_verify_network | bool
