---
# Ansible runs this file once for each wave, on the nodes of that wave. Without replicas there is one.

- name: Start the pulls ahead, if the wave has more nodes than there are forks
  torchyard.cluster._node: {module: image_pull, only_start: true}
  when: __pytorch_own.starts_ahead
  run_once: "{{ not __pytorch_own.starts_ahead }}"
  become: true
  ignore_errors: true
  ignore_unreachable: true

- name: Pull the images by digest
  torchyard.cluster._node: {module: image_pull}
  throttle: "{{ 0 if __pytorch_run.has_waves else pytorch_pull_concurrency | int }}"
  become: true
  ignore_errors: true
  ignore_unreachable: true

- name: Note which nodes have their images
  torchyard.cluster._fleet: {step: rollout.take_pulls}
  run_once: true
  ignore_errors: true
