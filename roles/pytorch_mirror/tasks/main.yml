---
- name: Run our registry, unless the site has its own
  ansible.builtin.import_role:
    name: torchyard.cluster.pytorch_registry
    rolespec_validate: false  # Each setting is checked where it is read.
  tags: [pytorch_mirror]

- name: Mirror the images into the registry
  torchyard.cluster.image_mirror:
    images: "{{ pytorch_mirror_images or undef(hint='List the images to mirror in pytorch_mirror_images.') }}"
    platforms: "{{ lookup('torchyard.cluster._setting', 'pytorch_mirror_platforms') }}"
    registry: "{{ __pytorch_mirror_site_registry.endpoint | default(omit) }}"
    push: "{{ __pytorch_mirror_site_registry.push | default(true) }}"
    upstreams: "{{ lookup('torchyard.cluster._setting', 'pytorch_upstreams') }}"
    proxy: "{{ lookup('torchyard.cluster._setting', 'pytorch_proxy') }}"
    no_proxy: "{{ lookup('torchyard.cluster._setting', 'pytorch_no_proxy') }}"
    retries: "{{ lookup('torchyard.cluster._setting', 'pytorch_retries') }}"
    timeout: "{{ lookup('torchyard.cluster._setting', 'pytorch_transfer_timeout') }}"
    progress_interval: "{{ lookup('torchyard.cluster._setting', 'pytorch_progress_interval') }}"
  when: pytorch_registry_result is not failed and pytorch_registry_result is reachable
  register: pytorch_mirror_result
  become: "{{ __pytorch_mirror_site_registry | length == 0 }}"
  tags: [pytorch_mirror]
