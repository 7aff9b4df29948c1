---
- name: Begin the run
  ansible.builtin.import_tasks: ../steps/begin_without_nodes.yml

- name: Verify the bundle
  torchyard.cluster._open_bundle:
    run: "{{ __pytorch_folder }}"
  register: __pytorch_plan
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  become: "{{ __pytorch_run.runs_registry }}"
  run_once: true
  ignore_errors: true

- name: Make sure that no other run is changing the cluster
  ansible.builtin.import_tasks: ../steps/claim.yml

- name: Put the environments' packages in the hub
  when: __pytorch_plan.builder | default(none) is string and __pytorch_claim is not failed
  delegate_to: "{{ __pytorch_plan.builder | default('localhost', true) }}"
  delegate_facts: true
  become: "{{ __pytorch_plan.builder_needs_root | default(false) }}"
  run_once: true
  block:
    - name: List the packages that the hub lacks
      torchyard.cluster._plan_packages:
        run: "{{ __pytorch_folder }}"
      register: __pytorch_packages
      ignore_errors: true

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
      timeout: "{{ __pytorch_packages.timeout | default(0) }}"
      ignore_errors: true
      ignore_unreachable: true

    - name: Check the copies, and remember the environments that the bundle offers
      torchyard.cluster._offer_environments:
        run: "{{ __pytorch_folder }}"
        copied: __pytorch_package_copy
      register: __pytorch_offers
      ignore_errors: true

- name: Import the images
  when: __pytorch_packages is not failed and __pytorch_offers is not failed
  vars:
    __pytorch_files: "{{ [] if __pytorch_claim is failed else __pytorch_plan.files_to_copy | default([]) }}"
    __pytorch_remote_tmp: "{{ lookup('ansible.builtin.config', 'remote_tmp', plugin_type='shell', plugin_name='sh') }}"
  block:
    # These files are gone again by the end of the run, so they count as no change.
    - name: Bring the bundle to the mirror host
      when: __pytorch_files | length > 0
      delegate_to: "{{ __pytorch_run.mirror_host }}"
      delegate_facts: true
      become: false
      run_once: true
      ignore_unreachable: true
      timeout: "{{ lookup('torchyard.cluster._setting', 'pytorch_transfer_timeout') if __pytorch_files else 0 }}"
      block:
        - name: Make a folder for the bundle on the mirror host
          ansible.builtin.file:
            path: "{{ __pytorch_remote_tmp }}/{{ __pytorch_plan.copy_name }}"
            state: directory
            mode: "0700"
          register: __pytorch_copy_folder
          changed_when: false
          ignore_errors: true

        - name: Copy the bundle to the mirror host
          ansible.builtin.copy:
            src: "{{ __pytorch_file }}"
            dest: "{{ __pytorch_remote_tmp }}/{{ __pytorch_plan.copy_name }}/"
            decrypt: false
            mode: "0600"
          loop: "{{ __pytorch_files }}"
          loop_control:
            loop_var: __pytorch_file
            label: "{{ __pytorch_file | basename }}"
          register: __pytorch_copy
          changed_when: false
          ignore_errors: true

    - name: Fill the registry
      ansible.builtin.import_tasks: ../steps/mirror_role.yml
      vars:
        __pytorch_mirror_resolved: "{{ lookup('ansible.builtin.file', __pytorch_plan.images_file) | from_json }}"
        # Even a bundle that the registry holds whole is the source, so that no upstream is ever asked.
        __pytorch_mirror_blobs: "{{ __pytorch_copy_folder.path if __pytorch_files else __pytorch_plan.blobs }}"
        __pytorch_registry_image_digest: "{{ __pytorch_plan.registry_image_digest }}"
      when: __pytorch_copy is not failed and __pytorch_copy is reachable

    - name: Remove the copy from the mirror host
      ansible.builtin.file:
        path: "{{ __pytorch_remote_tmp }}/{{ __pytorch_plan.copy_name }}"
        state: absent
      when: __pytorch_files | length > 0
      changed_when: false
      timeout: 300
      delegate_to: "{{ __pytorch_run.mirror_host }}"
      delegate_facts: true
      become: false
      run_once: true
      ignore_unreachable: true

- name: Remember what the bundle offers
  torchyard.cluster._close_bundle:
    run: "{{ __pytorch_folder }}"
    copied: __pytorch_copy
    served: pytorch_registry_result
    mirrored: pytorch_mirror_result
  run_once: true
  ignore_errors: true  # noqa: ignore-errors

- name: Pin the digests
  ansible.builtin.import_tasks: ../steps/pin.yml

- name: Fill the replicas
  ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/replicas.yml"
  when: __pytorch_plan.has_replicas | default(false)

- name: List what the registry holds
  torchyard.cluster._report_mirror:
    run: "{{ __pytorch_folder }}"
  run_once: true
  ignore_errors: true  # noqa: ignore-errors

- name: Give the verdict
  ansible.builtin.import_tasks: ../steps/verdict.yml
