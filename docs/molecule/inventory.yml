---
# The CI machine itself is the registry and the only node. It needs systemd, sudo and a container engine, and no GPU.
pytorch_nodes:
  hosts:
    localhost:
      ansible_connection: local
      ansible_python_interpreter: /usr/bin/python3
  vars:
    pytorch_state_dir: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/state"
    pytorch_report_dir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}/pytorch-report"
    # A CI machine shares its cores. A finding that it has slowed down would be a change, and fail the test of idempotence.
    pytorch_slow_history_shortfall: 1
