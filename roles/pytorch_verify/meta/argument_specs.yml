---
argument_specs:
  main:
    short_description: Prove that every device of each node computes correctly in an image
    description: It registers C(pytorch_verify_result). Its README lists the other variables that it reads.
    options:
      pytorch_verify_image:
        description: >-
          The image that the role C(pytorch_verify) tests, which may be any on the node, whoever put it there. Empty means the
          one that C(pytorch-run) uses.
        type: str
        default: ""
