---
- name: Make sure that the registry serves it
  ansible.builtin.import_tasks: mirror.yml
  vars:
    __pytorch_mirror_resolved: "{{ lookup('ansible.builtin.file', __pytorch_plan.images_file) | from_json }}"

# replicas.yml fills the registry's replicas, convert.yml builds SIF files in the hub, and waves.yml pulls.
- name: Bring it to the nodes
  ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/{{ __pytorch_step }}.yml"
  loop: "{{ __pytorch_plan.steps_before_switch }}"
  loop_control:
    loop_var: __pytorch_step
