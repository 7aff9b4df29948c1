---
argument_specs:
  main:
    short_description: Run CNCF Distribution under systemd, with TLS, read-only for nodes
    description: The role C(torchyard.cluster.pytorch) uses this role on the registry's host.
    options:
      pytorch_registry_address:
        description: >-
          The name or address under which nodes reach our registry. Empty means the address that Ansible uses for that host,
          or for the controller, its address on the route to the first node.
        type: str
        default: ""
      pytorch_registry_port:
        description: The port from which nodes pull.
        type: int
        default: 5001
      pytorch_registry_push_port:
        description: The port, on loopback only, that takes the admin's pushes.
        type: int
        default: 5002
      pytorch_registry_open_firewall:
        description: Open the port from which nodes pull, if firewalld has it closed. Uninstalling closes it again.
        type: bool
        default: false
      pytorch_registry_anonymous:
        description: Let anybody pull from our registry and its replicas. Otherwise only the cluster's hosts can.
        type: bool
        default: false
      pytorch_registry_storage:
        description: The folder for the registry's images.
        type: str
        default: /var/lib/torchyard/registry
      pytorch_registry_image:
        description: Distribution's image, used where the OS has no package of it.
        type: str
        default: docker.io/library/registry:2.8.3
