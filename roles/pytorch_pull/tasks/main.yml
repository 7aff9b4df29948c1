---
- name: Pull the image by digest
  torchyard.cluster.image_pull:
    name: "{{ pytorch_pull_image or undef(hint='Name the image to pull in pytorch_pull_image.') }}"
    digest: "{{ pytorch_pull_digest }}"
    registry: "{{ pytorch_pull_registry or (lookup('torchyard.cluster._setting', 'pytorch_registry') or {}).endpoint | default(omit) }}"
    engine: "{{ __pytorch_pull_engine | default(lookup('torchyard.cluster._setting', 'pytorch_engine')) }}"
    containerd_namespace: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_namespace') }}"
    containerd_address: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_address') }}"
    apptainer_program: "{{ lookup('torchyard.cluster._setting', 'pytorch_apptainer_program') }}"
    hub: "{{ lookup('torchyard.cluster._setting', 'pytorch_hub') }}"
    timeout: "{{ lookup('torchyard.cluster._setting', 'pytorch_transfer_timeout') }}"
    retries: "{{ lookup('torchyard.cluster._setting', 'pytorch_retries') }}"
    progress_interval: "{{ lookup('torchyard.cluster._setting', 'pytorch_progress_interval') }}"
    # The role pytorch sets these from its plan.
    replicas: "{{ __pytorch_pull_replicas | default(omit) }}"
    reference: "{{ __pytorch_pull_reference | default(omit) }}"
    layers: "{{ __pytorch_pull_layers | default(omit) }}"
    progress_dir: "{{ __pytorch_pull_progress_dir | default(omit) }}"
  register: pytorch_pull_result
  become: true
  throttle: "{{ pytorch_pull_concurrency | int }}"
  tags: [pytorch_pull]
