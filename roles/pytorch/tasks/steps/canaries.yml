---
- name: Choose a canary of each hardware kind
  torchyard.cluster._fleet: {step: rollout.choose_canaries}
  run_once: true
  ignore_errors: true

- name: Pull the new images on the canaries
  ansible.builtin.include_tasks: steps/pull.yml
  loop: "{{ __pytorch_own.waves }}"
  loop_control:
    loop_var: __pytorch_wave
  run_once: "{{ not __pytorch_run.needs.pull }}"

- name: Verify that every device computes correctly
  torchyard.cluster._node: {module: image_verify}
  when: "'image_verify' in __pytorch_own.modules"
  throttle: "{{ pytorch_verify_concurrency | int }}"
  become: "{{ __pytorch_become }}"
  ignore_errors: true
  ignore_unreachable: true

- name: Hold back the kinds whose canary did not pass
  torchyard.cluster._fleet: {step: rollout.judge_canaries}
  run_once: true
  ignore_errors: true
