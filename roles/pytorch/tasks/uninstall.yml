---
- name: Make sure that no other run is changing the cluster
  torchyard.cluster._stage:
    name: begin_cleanup
  run_once: true
  register: __pytorch_plan

- name: Survey accelerators, container engine and images
  torchyard.cluster._stage:
    name: survey
  become: true

- name: Remove the launcher, our images and our files
  torchyard.cluster._stage:
    name: clean_node
    everything: true
  become: true

- name: Remove the registry, once no node uses it
  torchyard.cluster._stage:
    name: clean_registry
    everything: true
  delegate_to: "{{ __pytorch_mirror_host }}"
  delegate_facts: true
  become: "{{ not pytorch_registry }}"
  run_once: true

- name: Remove what we published in the hub, once no node uses it
  torchyard.cluster._stage:
    name: clean_hub
    everything: true
  delegate_to: "{{ __pytorch_plan.builder or 'localhost' }}"
  delegate_facts: true
  become: "{{ __pytorch_plan.needs_root }}"
  run_once: true
  when: __pytorch_plan.builder is not none

- name: Report what was removed
  torchyard.cluster._stage:
    name: report_cleanup
  run_once: true

- name: Fail the nodes that have errors
  torchyard.cluster._stage:
    name: verdict
