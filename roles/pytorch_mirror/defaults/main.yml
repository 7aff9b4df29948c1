---
# Described in meta/argument_specs.yml and docs/variables.md.
pytorch_mirror_images: []
