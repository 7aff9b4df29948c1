---
- name: Gather the hosts that take part
  torchyard.cluster._fleet:
    step: beginning.begin
    has_nodes: false
  run_once: true

- name: Verify the bundle
  torchyard.cluster._fleet: {step: importing.open_bundle}
  register: __pytorch_bundle
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true

- name: Make sure that no other run is changing the cluster
  ansible.builtin.import_tasks: ../steps/claim.yml

- name: Put the environments' packages in the hub
  when: __pytorch_run.needs.builder
  delegate_to: "{{ __pytorch_run.builder }}"
  delegate_facts: true
  become: "{{ __pytorch_run.builder_needs_root }}"
  run_once: true
  ignore_errors: true
  block:
    - name: List the packages that the hub lacks
      torchyard.cluster._fleet: {step: importing.list_packages}
      register: __pytorch_packages

    - name: Copy the packages to the hub
      ansible.builtin.copy:
        src: "{{ __pytorch_file.source }}"
        dest: "{{ __pytorch_file.target }}"
        decrypt: false
        mode: "0644"
      loop: "{{ __pytorch_packages.to_copy | default([]) }}"
      loop_control:
        loop_var: __pytorch_file
        label: "{{ __pytorch_file.target | basename }}"
      register: __pytorch_package_copy
      timeout: "{{ __pytorch_bundle.timeout | default(0) }}"
      ignore_unreachable: true

    - name: Check the copies, and remember the environments that the bundle offers
      torchyard.cluster._fleet:
        step: importing.offer_environments
        copied: __pytorch_package_copy

# The copy is gone again by the end of the run, so it counts as no change.
- name: Import the images
  vars:
    __pytorch_files: "{{ __pytorch_bundle.files_to_copy | default([]) }}"
    __pytorch_remote_tmp: "{{ lookup('ansible.builtin.config', 'remote_tmp', plugin_type='shell', plugin_name='sh') }}"
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: false
  run_once: true
  ignore_errors: true
  ignore_unreachable: true
  block:
    - name: Make a folder for the bundle on the mirror host
      ansible.builtin.file:
        path: "{{ __pytorch_remote_tmp }}/{{ __pytorch_bundle.copy_name }}"
        state: directory
        mode: "0700"
      when: __pytorch_run.needs.mirror and __pytorch_files | length > 0
      register: __pytorch_copy_folder
      changed_when: false
      timeout: 300

    - name: Copy the bundle to the mirror host
      ansible.builtin.copy:
        src: "{{ __pytorch_file }}"
        dest: "{{ __pytorch_remote_tmp }}/{{ __pytorch_bundle.copy_name }}/"
        decrypt: false
        mode: "0600"
      loop: "{{ __pytorch_files if __pytorch_copy_folder is not skipped else [] }}"
      loop_control:
        loop_var: __pytorch_file
        label: "{{ __pytorch_file | basename }}"
      register: __pytorch_copy
      changed_when: false
      timeout: "{{ __pytorch_bundle.timeout | default(0) }}"

    - name: Mirror the bundle's images into the registry
      torchyard.cluster._fleet:
        step: importing.import_images
        copied: __pytorch_copy
        copy_folder: "{{ __pytorch_copy_folder.path | default('') }}"
      become: "{{ __pytorch_run.runs_registry }}"

    - name: Remove the copy from the mirror host
      ansible.builtin.file:
        path: "{{ __pytorch_remote_tmp }}/{{ __pytorch_bundle.copy_name }}"
        state: absent
      when: __pytorch_copy_folder is not skipped
      changed_when: false
      timeout: 300

- name: Pin the digests
  ansible.builtin.import_tasks: ../steps/pin.yml

- name: If there are replicas, fill them
  ansible.builtin.include_tasks: steps/replicas.yml
  when: __pytorch_run.needs.replicas
  run_once: true

- name: List what the registry holds
  torchyard.cluster._fleet: {step: mirroring.report}
  run_once: true
  ignore_errors: true

- name: Give the verdict
  ansible.builtin.import_tasks: ../steps/verdict.yml
