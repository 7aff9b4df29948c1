---
- name: Take the cluster's run lock
  torchyard.cluster._claim:
    run: "{{ __pytorch_folder }}"
  when: __pytorch_plan.changes_cluster | default(false)
  register: __pytorch_claim
  delegate_to: "{{ __pytorch_run.lock_host }}"
  delegate_facts: true
  become: true
  run_once: true
  ignore_errors: true
