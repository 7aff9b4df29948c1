---
- name: Converge
  hosts: kube_node
  gather_facts: false
  roles:
    - role: torchyard.cluster.pytorch
      vars:
        pytorch_fail_on_error: false
