---
# A node's list has the versions that are not its default, and in a wave that one too.
- name: Pull the listed images
  torchyard.cluster.image_pull:
    name: "{{ __pytorch_listed.name }}"
    digest: "{{ __pytorch_listed.digest }}"
    registry: "{{ __pytorch_listed.registry or lookup('torchyard.cluster._setting', 'pytorch_registry').endpoint }}"
    replicas: "{{ __pytorch_listed.replicas }}"
    engine: "{{ __pytorch_listed.engine }}"
    reference: "{{ __pytorch_listed.reference }}"
    layers: "{{ __pytorch_listed.layers }}"
    again: "{{ __pytorch_listed.again or omit }}"
    progress_dir: "{{ __pytorch_listed.progress_dir }}"
    containerd_namespace: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_namespace') }}"
    containerd_address: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_address') }}"
    apptainer_program: "{{ lookup('torchyard.cluster._setting', 'pytorch_apptainer_program') }}"
    hub: "{{ lookup('torchyard.cluster._setting', 'pytorch_hub') }}"
    timeout: "{{ lookup('torchyard.cluster._setting', 'pytorch_transfer_timeout') }}"
    retries: "{{ lookup('torchyard.cluster._setting', 'pytorch_retries') }}"
    progress_interval: "{{ lookup('torchyard.cluster._setting', 'pytorch_progress_interval') }}"
    job: "{{ __pytorch_listed.job }}"
    wait: "{{ 0 if __pytorch_only_start | default(false) else omit }}"
  loop: "{{ __pytorch_orders.listed_pulls }}"
  loop_control:
    loop_var: __pytorch_listed
    label: "{{ __pytorch_listed.version or __pytorch_listed.name }}"
  register: __pytorch_listed_pulls
  become: true
  throttle: "{{ __pytorch_pull_limit | default(pytorch_pull_concurrency) | int }}"
  ignore_errors: true
  ignore_unreachable: true
  tags: [pytorch_pull, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_pull') }}"]
