---
# Described in meta/argument_specs.yml and docs/reference/variables.md.
pytorch_pull_image: ""
pytorch_pull_digest: ""
pytorch_pull_registry: {}
pytorch_pull_concurrency: 20
