---
- name: Measure slow devices again
  torchyard.cluster._stage:
    name: measure_again
  become: "{{ __pytorch_become }}"
  throttle: "{{ pytorch_verify_concurrency }}"
