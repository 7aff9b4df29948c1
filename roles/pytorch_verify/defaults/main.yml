---
# Described in meta/argument_specs.yml and docs/reference/variables.md.
pytorch_verify_image: ""
pytorch_verify_concurrency: 0
