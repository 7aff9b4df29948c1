---
- name: Verify that every device computes correctly
  torchyard.cluster._node: {module: image_verify}
  when: "'image_verify' in __pytorch_own.modules"
  throttle: "{{ pytorch_verify_concurrency | int }}"
  become: "{{ __pytorch_become }}"
  ignore_errors: true
  ignore_unreachable: true

- name: Compare each device with its peers, its past and its datasheet
  torchyard.cluster._fleet: {step: judging.compare}
  run_once: true
  ignore_errors: true

- name: If a copy of an image may be damaged, pull it again
  ansible.builtin.include_tasks: steps/pull.yml
  loop: "{{ __pytorch_own.waves }}"
  loop_control:
    loop_var: __pytorch_wave
  run_once: "{{ not __pytorch_run.needs.pull }}"

- name: If that or a slow device leaves a doubt, test again
  ansible.builtin.include_tasks: steps/verify.yml
  when: __pytorch_run.needs.probe
  run_once: "{{ not __pytorch_run.needs.probe }}"

- name: If the settings ask for it, test the links between nodes
  ansible.builtin.include_tasks: steps/network.yml
  when: __pytorch_run.needs.allreduce
  run_once: "{{ not __pytorch_run.needs.allreduce }}"
