---
- name: Compare each device with its peers, its past and its datasheet
  torchyard.cluster._compare:
    run: "{{ __pytorch_folder }}"
    pulls: pytorch_pull_result
    listed_pulls: __pytorch_listed_pulls
    switches: __pytorch_switch
    probes: pytorch_verify_result
  register: __pytorch_comparison
  run_once: true
  ignore_errors: true

# measure_again.yml looks closer at slow devices, and network.yml runs the all-reduce across nodes.
- name: Run the tests that the comparison adds
  ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/{{ __pytorch_step }}.yml"
  loop: "{{ __pytorch_comparison.further_steps | default([]) }}"
  loop_control:
    loop_var: __pytorch_step
  run_once: "{{ not __pytorch_comparison.further_steps | default([]) }}"
