---
- name: Pin the digests in the lock file
  torchyard.cluster._pin:
    run: "{{ __pytorch_folder }}"
  when: __pytorch_plan.changes_cluster | default(false)
  delegate_to: "{{ __pytorch_run.lock_host }}"
  delegate_facts: true
  become: true
  run_once: true
  ignore_errors: true  # noqa: ignore-errors
