---
- name: Gather the hosts that take part
  torchyard.cluster._fleet:
    step: beginning.begin
    versions: environments
    reports: true
  run_once: true

- name: Choose each node's build of PyTorch
  torchyard.cluster._fleet: {step: planning.plan_environments}
  run_once: true
  ignore_errors: true

- name: Install the environments in the hub, and keep their locks
  torchyard.cluster._fleet: {step: building.build}
  when: __pytorch_run.needs.build
  delegate_to: "{{ __pytorch_run.builder }}"
  delegate_facts: true
  become: "{{ __pytorch_become }}"
  run_once: true
  ignore_errors: true
  tags: [pytorch_pull]

- name: Test every device
  ansible.builtin.import_tasks: ../steps/verify.yml
  tags: [pytorch_verify]

- name: Accept the environments that proved themselves
  torchyard.cluster._fleet: {step: rollout.approve_environments}
  when: __pytorch_run.needs.accept
  run_once: true
  ignore_errors: true
  tags: [pytorch_activate]

- name: Have each node record its named environments
  torchyard.cluster._node: {module: image_activate}
  when: "'image_activate' in __pytorch_own.modules"
  run_once: "{{ not __pytorch_run.needs.switch }}"
  become: true
  ignore_errors: true
  ignore_unreachable: true
  tags: [pytorch_activate]

- name: Offer the environments to researchers
  ansible.builtin.include_tasks: steps/publish.yml
  when: __pytorch_run.needs.publish
  run_once: "{{ not __pytorch_run.needs.publish }}"
  tags: [pytorch_activate]

- name: If there are findings, metrics or labels, act on them
  ansible.builtin.include_tasks: steps/act.yml
  when: __pytorch_run.needs.act
  run_once: "{{ not __pytorch_run.needs.act }}"
  tags: [pytorch_verify]

- name: Write the report
  torchyard.cluster._fleet: {step: reporting.report}
  run_once: true
  ignore_errors: true

- name: Give the verdict
  ansible.builtin.import_tasks: ../steps/verdict.yml
