---
argument_specs:
  main:
    short_description: Make each node trust the registry and hold an image, without switching to it
    description: It registers C(pytorch_pull_result). Its README lists the other variables that it reads.
    options:
      pytorch_pull_image:
        description: The name of the image that the role C(pytorch_pull) pulls, as it was given to the mirror.
        type: str
        default: ""
      pytorch_pull_digest:
        description: >-
          The digest of the image to pull, or a dictionary from platform to digest, as in C(pytorch_mirror_result.digests[name]).
          It may be empty if the image's name ends in a digest.
        type: raw
        default: ""
      pytorch_pull_registry:
        description: >-
          The registry to pull from, as in C(pytorch_registry_result.registry). Empty means C(pytorch_registry), or without that
          the registry in the image's name.
        type: dict
        default: {}
