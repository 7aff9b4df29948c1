---
argument_specs:
  main:
    short_description: Copy images into a local registry, by digest
    description:
      - Runs our registry on each of the play's hosts, unless C(pytorch_registry) names the site's own, and mirrors into it.
      - It registers C(pytorch_registry_result) and C(pytorch_mirror_result). Its README lists the other variables that it reads.
    options:
      pytorch_mirror_images:
        description: The names of the images that the role C(pytorch_mirror) copies. They need not be PyTorch images.
        type: list
        elements: str
        default: []
