---
- name: Survey accelerators, container engine and free disk
  torchyard.cluster._stage:
    name: survey
  become: true

- name: List the cluster's hardware and problems
  torchyard.cluster._stage:
    name: report_survey
  run_once: true

- name: Fail the nodes that have errors
  torchyard.cluster._stage:
    name: verdict
