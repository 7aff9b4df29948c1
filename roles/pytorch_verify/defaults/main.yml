---
# Described in meta/argument_specs.yml and docs/variables.md.
pytorch_verify_image: ""
pytorch_verify_concurrency: 0
