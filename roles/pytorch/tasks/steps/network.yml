---
# It does not wait, since all nodes must run at once, however few forks Ansible has.
- name: Start the all-reduce across nodes
  torchyard.cluster._node: {module: _allreduce, only_start: true}
  when: "'_allreduce' in __pytorch_own.modules"
  become: "{{ __pytorch_become }}"
  ignore_errors: true
  ignore_unreachable: true

- name: Wait for the all-reduce
  torchyard.cluster._node: {module: _allreduce}
  when: "'_allreduce' in __pytorch_own.modules"
  become: "{{ __pytorch_become }}"
  ignore_errors: true
  ignore_unreachable: true

- name: Judge the all-reduce, and pair the slowest nodes with the fastest
  torchyard.cluster._fleet: {step: judging.judge_allreduce}
  run_once: true
  ignore_errors: true

- name: Measure those pairs
  ansible.builtin.include_tasks: steps/network.yml
  when: __pytorch_run.needs.allreduce
  run_once: "{{ not __pytorch_run.needs.allreduce }}"
