---
- name: Publish the module files, the job scripts and the researchers' page
  torchyard.cluster._fleet: {step: publishing.publish}
  delegate_to: "{{ __pytorch_run.builder }}"
  delegate_facts: true
  become: "{{ __pytorch_become }}"
  run_once: true
  ignore_errors: true

- name: Put the hub's module files on MODULEPATH
  torchyard.cluster._node: {module: _profile}
  when: "'_profile' in __pytorch_own.modules"
  become: "{{ __pytorch_become }}"
  ignore_errors: true
  ignore_unreachable: true
