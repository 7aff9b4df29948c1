---
- name: Run the registry, read-only for nodes
  torchyard.cluster._stage:
    name: serve
  become: true
