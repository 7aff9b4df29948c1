---
- name: Pull the images of the other versions
  torchyard.cluster.image_pull:
    name: "{{ __pytorch_other.name }}"
    digest: "{{ __pytorch_other.digest }}"
    registry: "{{ __pytorch_other.registry or lookup('torchyard.cluster._setting', 'pytorch_registry').endpoint }}"
    engine: "{{ __pytorch_other.engine }}"
    reference: "{{ __pytorch_other.reference }}"
    layers: "{{ __pytorch_other.layers }}"
    progress_dir: "{{ __pytorch_other.progress_dir }}"
    containerd_namespace: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_namespace') }}"
    containerd_address: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_address') }}"
    apptainer_program: "{{ lookup('torchyard.cluster._setting', 'pytorch_apptainer_program') }}"
    hub: "{{ lookup('torchyard.cluster._setting', 'pytorch_hub') }}"
    timeout: "{{ lookup('torchyard.cluster._setting', 'pytorch_transfer_timeout') }}"
    retries: "{{ lookup('torchyard.cluster._setting', 'pytorch_retries') }}"
    progress_interval: "{{ lookup('torchyard.cluster._setting', 'pytorch_progress_interval') }}"
  loop: "{{ __pytorch_orders.other_pulls }}"
  loop_control:
    loop_var: __pytorch_other
    label: "{{ __pytorch_other.version }}"
  register: __pytorch_other_pulls
  become: true
  throttle: "{{ pytorch_pull_concurrency | int }}"
  ignore_errors: true
  ignore_unreachable: true
  tags: [pytorch_pull, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_pull') }}"]
