---
# Described in meta/argument_specs.yml and docs/variables.md.
pytorch_catalog: omnia
pytorch_images: {}
pytorch_update: false
pytorch_upstreams: {}
pytorch_registry: {}
pytorch_retries: 3
pytorch_transfer_timeout: 7200
pytorch_pull_concurrency: 20
pytorch_mirror_vendors: [cpu, nvidia, amd]
pytorch_mirror_platforms: [linux/amd64]
pytorch_mirror_gaudi_versions: []
pytorch_engine: auto
pytorch_containerd_namespace: ""
pytorch_containerd_address: ""
pytorch_vendor: auto
pytorch_require_accelerator: false
pytorch_ignore_devices: []
pytorch_ignore_checks: []
pytorch_detect_timeout: 60
pytorch_install_nvidia_toolkit: false
pytorch_launch_flags: minimal
pytorch_shm_size: 8g
pytorch_binds: []
pytorch_engine_args: []
pytorch_verify_level: smoke
pytorch_verify_timeout: 300
pytorch_verify_concurrency: 0
pytorch_fail_on_error: true
pytorch_state_dir: ""
pytorch_report_dir: pytorch-report
