---
# Fleet steps run once, take the results that nodes have registered, and give each node its next __pytorch_orders.
# They ignore errors: each notes its own failure in the run, and the verdict gives it.
# Even a skipped task costs a process for each host. So a step that no node needs has run_once, and is skipped once for all.

# Takes the results of the survey, and the lock file. Registers __pytorch_run, __pytorch_plan and __pytorch_claim.
- name: Choose each node's image
  ansible.builtin.import_tasks: ../steps/plan.yml
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]

# Runs the role pytorch_mirror on the mirror host. Registers pytorch_registry_result and pytorch_mirror_result.
- name: Fill the registry
  ansible.builtin.import_tasks: ../steps/mirror.yml
  vars:
    __pytorch_mirror_resolved: "{{ lookup('ansible.builtin.file', __pytorch_plan.images_file) | from_json }}"
    __pytorch_mirror_scrub: "{{ __pytorch_plan.scrub }}"

# replicas.yml fills the registry's replicas. convert.yml and environments.yml build in the hub. canaries.yml tries a changed
# image on one node of each kind. waves.yml pulls from replicas, and pull_listed.yml pulls the versions that are not the default.
- name: Run the steps that the plan adds before the pull
  ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/{{ __pytorch_step }}.yml"
  loop: "{{ __pytorch_plan.steps_before_pull | default([]) }}"
  loop_control:
    loop_var: __pytorch_step
  run_once: "{{ not __pytorch_plan.steps_before_pull | default([]) }}"
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]

# Runs the role pytorch_pull. Registers pytorch_pull_result.
- name: Pull
  tags: [pytorch_pull, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_pull') }}"]
  block:
    - name: Pull where the image is lacking
      ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/pull.yml"
      vars:
        __pytorch_to_pull: "{{ __pytorch_orders.pull }}"
      when: __pytorch_orders.pull is mapping
      run_once: "{{ not __pytorch_orders.anyone.pulls }}"

# Runs the role pytorch_verify. Registers pytorch_verify_result.
- name: Test the devices in each version
  ansible.builtin.import_tasks: ../steps/probe.yml
  vars:
    __pytorch_depends_on: "{{ pytorch_pull_result | default({}) if __pytorch_orders.pull else {} }}"
  tags: [pytorch_verify, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_verify') }}"]

# Takes pytorch_pull_result and pytorch_verify_result. Compares rates, approves nodes and writes the lock file.
- name: Judge the results
  ansible.builtin.import_tasks: ../steps/judge.yml

# Runs image_activate. Registers __pytorch_switch.
- name: Switch
  tags: [pytorch_activate]
  block:
    - name: Switch where another image has been approved
      ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/switch.yml"
      when: __pytorch_orders.switch is mapping
      run_once: "{{ not __pytorch_orders.anyone.switches }}"

# Takes __pytorch_switch. Writes the report files, sets pytorch_result, fails the nodes that have errors, and prints the table.
- name: Report
  ansible.builtin.import_tasks: ../steps/report.yml
