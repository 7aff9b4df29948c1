---
- name: Gather the hosts that take part
  torchyard.cluster._fleet:
    step: beginning.begin
    versions: held
    reports: true
  run_once: true

- name: Compare each node's active image with the lock file
  torchyard.cluster._fleet: {step: planning.plan_verify}
  run_once: true
  ignore_errors: true

- name: Test every device
  ansible.builtin.import_tasks: ../steps/verify.yml

- name: If there are findings, metrics or labels, act on them
  ansible.builtin.include_tasks: steps/act.yml
  when: __pytorch_run.needs.act
  run_once: "{{ not __pytorch_run.needs.act }}"

- name: Write the report
  torchyard.cluster._fleet: {step: reporting.report}
  run_once: true
  ignore_errors: true

- name: Give the verdict
  ansible.builtin.import_tasks: ../steps/verdict.yml
