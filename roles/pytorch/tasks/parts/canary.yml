---
- name: Choose a canary of each hardware kind
  torchyard.cluster._stage:
    name: choose_canaries
  run_once: true

- name: Pull the new image on the canaries
  torchyard.cluster._stage:
    name: pull
    canaries: true
  become: true
  throttle: "{{ pytorch_pull_concurrency }}"

- name: Verify the new image on the canaries
  torchyard.cluster._stage:
    name: verify
    canaries: true
  become: true
  throttle: "{{ pytorch_verify_concurrency }}"

- name: Hold back the kinds whose canary did not pass
  torchyard.cluster._stage:
    name: judge_canaries
  run_once: true
