---
- name: Verify that every device computes correctly
  torchyard.cluster.image_verify:
    name: "{{ omit if __pytorch_verify_first is defined else pytorch_verify_image }}"
    level: "{{ lookup('torchyard.cluster._setting', 'pytorch_verify_level') }}"
    timeout: "{{ lookup('torchyard.cluster._setting', 'pytorch_verify_timeout') }}"
    burn_in: "{{ __pytorch_verify_burn_in if __pytorch_verify_burn_in is defined else lookup('torchyard.cluster._setting', 'pytorch_burn_in') }}"
    user: "{{ lookup('torchyard.cluster._setting', 'pytorch_verify_user') }}"
    through: "{{ lookup('torchyard.cluster._setting', 'pytorch_verify_through') }}"
    slurm_wait: "{{ lookup('torchyard.cluster._setting', 'pytorch_slurm_wait') }}"
    slurm_args: "{{ lookup('torchyard.cluster._setting', 'pytorch_slurm_args') }}"
    # With these it finds the engine and the flags for an image that is given by its name.
    engine: "{{ lookup('torchyard.cluster._setting', 'pytorch_engine') }}"
    containerd_namespace: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_namespace') }}"
    containerd_address: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_address') }}"
    apptainer_program: "{{ lookup('torchyard.cluster._setting', 'pytorch_apptainer_program') }}"
    hub: "{{ lookup('torchyard.cluster._setting', 'pytorch_hub') }}"
    vendor: "{{ lookup('torchyard.cluster._setting', 'pytorch_vendor') }}"
    ignore_devices: "{{ lookup('torchyard.cluster._setting', 'pytorch_ignore_devices') }}"
    detect_timeout: "{{ lookup('torchyard.cluster._setting', 'pytorch_detect_timeout') }}"
    require_accelerator: "{{ lookup('torchyard.cluster._setting', 'pytorch_require_accelerator') }}"
    ignore_checks: "{{ lookup('torchyard.cluster._setting', 'pytorch_ignore_checks') }}"
    launch_flags: "{{ lookup('torchyard.cluster._setting', 'pytorch_launch_flags') }}"
    shm_size: "{{ lookup('torchyard.cluster._setting', 'pytorch_shm_size') }}"
    engine_args: "{{ lookup('torchyard.cluster._setting', 'pytorch_engine_args') }}"
    apptainer_args: "{{ lookup('torchyard.cluster._setting', 'pytorch_apptainer_args') }}"
    # The role pytorch sets these from its plan.
    deployment: "{{ __pytorch_verify_first.deployment | default(omit) }}"
    devices: "{{ __pytorch_verify_first.devices | default(omit, true) }}"
    launcher: "{{ __pytorch_verify_first.launcher | default(false) }}"
    compare_with: "{{ __pytorch_verify_first.compare_with | default(omit, true) }}"
    load_neighbours: "{{ __pytorch_verify_load_neighbours | default(false) }}"
    version: "{{ __pytorch_verify_version | default(omit, true) }}"
    versions: "{{ __pytorch_verify_others | default(omit, true) }}"
  when: lookup('torchyard.cluster._setting', 'pytorch_verify_level') != 'none'
  register: pytorch_verify_result
  become: "{{ __pytorch_verify_become | default(true) }}"
  throttle: "{{ pytorch_verify_concurrency | int }}"
  tags: [pytorch_verify]
