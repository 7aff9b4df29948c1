---
# Described in meta/argument_specs.yml and docs/reference/variables.md.
pytorch_mirror_images: []
