---
# The options come from one expression, because Ansible compiles each template anew for each host. Only module_defaults takes that
# without a warning. From engine on, they find the engine and the flags for the image.
- name: Verify that every device computes correctly
  torchyard.cluster.image_verify:
  module_defaults:
    torchyard.cluster.image_verify: >-
      {{ lookup('torchyard.cluster._setting',
                level='pytorch_verify_level',
                timeout='pytorch_verify_timeout',
                burn_in='pytorch_burn_in',
                user='pytorch_verify_user',
                through='pytorch_verify_through',
                slurm_wait='pytorch_slurm_wait',
                slurm_args='pytorch_slurm_args',
                engine='pytorch_engine',
                containerd_namespace='pytorch_containerd_namespace',
                containerd_address='pytorch_containerd_address',
                apptainer_program='pytorch_apptainer_program',
                hub='pytorch_hub',
                vendor='pytorch_vendor',
                ignore_devices='pytorch_ignore_devices',
                detect_timeout='pytorch_detect_timeout',
                require_accelerator='pytorch_require_accelerator',
                ignore_checks='pytorch_ignore_checks',
                launch_flags='pytorch_launch_flags',
                shm_size='pytorch_shm_size',
                engine_args='pytorch_engine_args',
                apptainer_args='pytorch_apptainer_args')
         | combine({'name': pytorch_verify_image}) }}
  when: lookup('torchyard.cluster._setting', 'pytorch_verify_level') != 'none'
  register: pytorch_verify_result
  become: true
  throttle: "{{ pytorch_verify_concurrency | int }}"
  tags: [pytorch_verify]
