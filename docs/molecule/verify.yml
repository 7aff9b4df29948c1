---
- name: Verify
  hosts: pytorch_nodes
  gather_facts: false
  tasks:
    - name: Read the report
      ansible.builtin.assert:
        that: node.devices | map(attribute='status') | intersect(['pass', 'warn']) | length > 0
      vars:
        node: "{{ (lookup('file', pytorch_report_dir ~ '/report.json') | from_json).nodes[inventory_hostname] }}"

    - name: Run PyTorch as a user would
      ansible.builtin.command: pytorch-run python -c 'import torch; assert torch.ones(3).sum() == 3'
      environment:
        PATH: /usr/local/bin:/usr/bin:/bin
      become: true
      changed_when: false
