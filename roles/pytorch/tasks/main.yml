---
# Each stage is a function in plugins/plugin_utils/_stages. A failure is carried as data, and only the last task fails,
# so one bad node stops neither the others nor the report.
- name: Survey accelerators, container engine and free disk
  torchyard.cluster._stage:
    name: survey
    prepare: true
  become: true

- name: Prepare the images on the mirror host
  delegate_to: "{{ __pytorch_mirror_host }}"
  delegate_facts: true
  become: "{{ not pytorch_registry }}"
  run_once: true
  block:
    - name: Resolve tags to digests and choose each node's image
      torchyard.cluster._stage:
        name: plan
      register: __pytorch_plan

    - name: Run the registry
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch_registry
        rolespec_validate: false  # the first stage has checked these settings too

    - name: Mirror the chosen images into the registry
      torchyard.cluster._stage:
        name: mirror

- name: Convert images for Apptainer, and try a changed image on canaries first
  ansible.builtin.include_tasks: parts/{{ __pytorch_detour }}.yml  # convert.yml, canary.yml
  loop: "{{ __pytorch_plan.detours | default([]) }}"
  loop_control:
    loop_var: __pytorch_detour

- name: Pull the image by digest
  torchyard.cluster._stage:
    name: pull
  become: true
  throttle: "{{ pytorch_pull_concurrency }}"

- name: Test the devices
  ansible.builtin.import_tasks: parts/test.yml

- name: Pin the digests in the lock file
  torchyard.cluster._stage:
    name: pin
  run_once: true

- name: Switch to the verified image
  torchyard.cluster._stage:
    name: activate
  become: true

- name: Offer the hub to researchers
  ansible.builtin.include_tasks: parts/publish.yml
  when: __pytorch_plan.builder | default(none) is not none

- name: Report and give the verdict
  ansible.builtin.import_tasks: parts/report.yml
