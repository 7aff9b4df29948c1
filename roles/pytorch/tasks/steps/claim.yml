---
- name: Take the cluster's run lock
  torchyard.cluster._fleet: {step: rollout.claim}
  when: __pytorch_run.needs.claim
  delegate_to: "{{ __pytorch_run.lock_host }}"
  delegate_facts: true
  become: true
  run_once: true
  ignore_errors: true
