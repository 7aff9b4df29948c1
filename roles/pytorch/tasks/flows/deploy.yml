---
# _fleet runs once and decides for all nodes: "step: rollout.approve" is that function in plugins/plugin_utils/_steps/rollout.py.
# _node executes a module on each host that the last fleet step has given orders for it.
# Both ignore errors, so that one bad node stops neither the others nor the report. The verdict fails it.
# Even a skipped task costs a process for each host. So a step that no node needs has run_once, and is skipped once for all.

- name: Gather the hosts that take part
  torchyard.cluster._fleet:
    step: beginning.begin
    reports: true
  run_once: true

- name: Resolve tags to digests and choose each node's image
  torchyard.cluster._fleet: {step: planning.plan_images}
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true

- name: Make sure that no other run is changing the cluster
  ansible.builtin.import_tasks: ../steps/claim.yml

- name: Mirror the images into the registry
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
  tags: [pytorch_mirror]

- name: If nodes use SIF files or environments, build them
  torchyard.cluster._fleet: {step: building.build}
  when: __pytorch_run.needs.build
  delegate_to: "{{ __pytorch_run.builder }}"
  delegate_facts: true
  become: "{{ __pytorch_become }}"
  run_once: true
  ignore_errors: true
  tags: [pytorch_pull]

- name: If an image changes, try it on one node of each kind first
  ansible.builtin.include_tasks: steps/canaries.yml
  when: __pytorch_run.needs.canaries
  run_once: "{{ not __pytorch_run.needs.canaries }}"
  tags: [pytorch_verify]

- name: Pull where the image is lacking
  ansible.builtin.include_tasks: steps/pull.yml
  loop: "{{ __pytorch_own.waves }}"
  loop_control:
    loop_var: __pytorch_wave
  run_once: "{{ not __pytorch_run.needs.pull }}"
  tags: [pytorch_pull]

- name: Test every device
  ansible.builtin.import_tasks: ../steps/verify.yml
  tags: [pytorch_verify]

- name: Approve the nodes on which the image proved itself
  torchyard.cluster._fleet: {step: rollout.approve}
  run_once: true
  ignore_errors: true

- name: Pin the digests
  ansible.builtin.import_tasks: ../steps/pin.yml

- name: Switch where another image has been approved
  torchyard.cluster._node: {module: image_activate}
  when: "'image_activate' in __pytorch_own.modules"
  run_once: "{{ not __pytorch_run.needs.switch }}"
  become: true
  ignore_errors: true
  ignore_unreachable: true
  tags: [pytorch_activate]

- name: If a replica has failed a node, mend it
  ansible.builtin.include_tasks: steps/replicas.yml
  when: __pytorch_run.needs.mend_replicas
  run_once: true
  tags: [pytorch_mirror]

- name: If nodes use SIF files or environments, offer them to researchers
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
