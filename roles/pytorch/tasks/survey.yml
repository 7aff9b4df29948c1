---
- name: Survey accelerators, container engine and free disk
  torchyard.cluster._stage:
    name: survey
  become: true

- name: Write the request for a bundle
  torchyard.cluster._stage:
    name: write_request
  delegate_to: "{{ __pytorch_mirror_host }}"
  delegate_facts: true
  become: "{{ not pytorch_registry }}"
  run_once: true

- name: List the cluster's hardware and problems
  torchyard.cluster._stage:
    name: report_survey
  run_once: true

- name: Fail the nodes that have errors
  torchyard.cluster._stage:
    name: verdict
