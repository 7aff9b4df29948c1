---
- name: Report
  torchyard.cluster._stage:
    name: report
  run_once: true

- name: Fail the nodes that have errors
  torchyard.cluster._stage:
    name: verdict
