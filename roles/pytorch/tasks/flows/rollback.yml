---
- name: Gather the hosts that take part
  torchyard.cluster._fleet:
    step: beginning.begin
    versions: held
    reports: true
  run_once: true

- name: Find what the lock file and each node go back to
  torchyard.cluster._fleet: {step: rollback.plan}
  run_once: true
  ignore_errors: true

- name: Make sure that no other run is changing the cluster
  ansible.builtin.import_tasks: ../steps/claim.yml

- name: Return the lock file to the previous digests, unless only some nodes go back
  ansible.builtin.import_tasks: ../steps/pin.yml

- name: If a node lacks its earlier image, make sure that the registry serves it
  torchyard.cluster._fleet: {step: mirroring.mirror}
  when: __pytorch_run.needs.mirror
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true

- name: If there are replicas, fill them
  ansible.builtin.include_tasks: steps/replicas.yml
  when: __pytorch_run.needs.replicas
  run_once: true

- name: If nodes use SIF files or environments, build them
  torchyard.cluster._fleet: {step: building.build}
  when: __pytorch_run.needs.build
  delegate_to: "{{ __pytorch_run.builder }}"
  delegate_facts: true
  become: "{{ __pytorch_become }}"
  run_once: true
  ignore_errors: true

- name: Pull the earlier image where it is lacking
  ansible.builtin.include_tasks: steps/pull.yml
  loop: "{{ __pytorch_own.waves }}"
  loop_control:
    loop_var: __pytorch_wave
  run_once: "{{ not __pytorch_run.needs.pull }}"

- name: Switch back to the previous deployment
  torchyard.cluster._node: {module: image_activate}
  when: "'image_activate' in __pytorch_own.modules"
  run_once: "{{ not __pytorch_run.needs.switch }}"
  become: true
  ignore_errors: true
  ignore_unreachable: true

- name: Note which nodes have gone back
  torchyard.cluster._fleet: {step: rollback.take_switches}
  run_once: true
  ignore_errors: true

- name: Test every device
  ansible.builtin.import_tasks: ../steps/verify.yml

- name: If nodes use SIF files or environments, offer them to researchers
  ansible.builtin.include_tasks: steps/publish.yml
  when: __pytorch_run.needs.publish
  run_once: "{{ not __pytorch_run.needs.publish }}"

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
