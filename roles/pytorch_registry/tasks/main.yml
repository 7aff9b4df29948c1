---
- name: Run the registry, read-only for nodes
  torchyard.cluster.registry:
    address: "{{ lookup('torchyard.cluster._setting', 'pytorch_registry_address') }}"
    port: "{{ lookup('torchyard.cluster._setting', 'pytorch_registry_port') }}"
    push_port: "{{ lookup('torchyard.cluster._setting', 'pytorch_registry_push_port') }}"
    open_firewall: "{{ lookup('torchyard.cluster._setting', 'pytorch_registry_open_firewall') }}"
    anonymous: "{{ lookup('torchyard.cluster._setting', 'pytorch_registry_anonymous') }}"
    storage: "{{ lookup('torchyard.cluster._setting', 'pytorch_registry_storage') }}"
    image: "{{ lookup('torchyard.cluster._setting', 'pytorch_registry_image') }}"
    upstreams: "{{ lookup('torchyard.cluster._setting', 'pytorch_upstreams') }}"
    proxy: "{{ lookup('torchyard.cluster._setting', 'pytorch_proxy') }}"
    no_proxy: "{{ lookup('torchyard.cluster._setting', 'pytorch_no_proxy') }}"
    retries: "{{ lookup('torchyard.cluster._setting', 'pytorch_retries') }}"
  when: lookup('torchyard.cluster._setting', 'pytorch_registry') is not mapping
  register: pytorch_registry_result
  become: true
