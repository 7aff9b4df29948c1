---
- name: Pin the digests in the lock file
  torchyard.cluster._fleet: {step: rollout.pin}
  when: __pytorch_run.needs.pin
  delegate_to: "{{ __pytorch_run.lock_host }}"
  delegate_facts: true
  become: true
  run_once: true
  ignore_errors: true
