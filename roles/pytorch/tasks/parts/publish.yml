---
- name: Publish the module files, the job scripts and the researchers' page
  torchyard.cluster._stage:
    name: publish
  delegate_to: "{{ __pytorch_plan.builder }}"
  delegate_facts: true
  become: "{{ __pytorch_become }}"
  run_once: true

- name: Put the hub's module files on MODULEPATH
  torchyard.cluster._stage:
    name: announce
  become: "{{ __pytorch_become }}"
