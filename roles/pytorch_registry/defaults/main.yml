---
# Described in meta/argument_specs.yml and docs/reference/variables.md.
pytorch_registry_address: ""
pytorch_registry_port: 5001
pytorch_registry_push_port: 5002
pytorch_registry_open_firewall: false
pytorch_registry_anonymous: false
pytorch_registry_storage: /var/lib/torchyard/registry
pytorch_registry_image: docker.io/library/registry:2.8.3
