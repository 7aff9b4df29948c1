---
- name: Converge
  hosts: pytorch_nodes
  gather_facts: false
  roles:
    # Your own roles go here, before PyTorch.
    - torchyard.cluster.pytorch
