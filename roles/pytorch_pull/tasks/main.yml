---
- name: Pull the image by digest
  torchyard.cluster.image_pull:
    name: "{{ pytorch_pull_image or undef(hint='Name the image to pull in pytorch_pull_image.') }}"
    digest: "{{ pytorch_pull_digest }}"
    registry: "{{ pytorch_pull_registry or (lookup('torchyard.cluster._setting', 'pytorch_registry') or {}).endpoint | default(omit) }}"
    engine: "{{ lookup('torchyard.cluster._setting', 'pytorch_engine') }}"
    containerd_namespace: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_namespace') }}"
    containerd_address: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_address') }}"
    apptainer_program: "{{ lookup('torchyard.cluster._setting', 'pytorch_apptainer_program') }}"
    hub: "{{ lookup('torchyard.cluster._setting', 'pytorch_hub') }}"
    timeout: "{{ lookup('torchyard.cluster._setting', 'pytorch_transfer_timeout') }}"
    retries: "{{ lookup('torchyard.cluster._setting', 'pytorch_retries') }}"
    progress_interval: "{{ lookup('torchyard.cluster._setting', 'pytorch_progress_interval') }}"
  register: pytorch_pull_result
  become: true
  throttle: "{{ pytorch_pull_concurrency | int }}"
  tags: [pytorch_pull]
