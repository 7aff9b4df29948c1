---
namespace: torchyard
name: cluster
version: 2.0.0
readme: README.md
authors:
  - Torchyard maintainers
description: Put the right PyTorch on every node of a mixed, air-gapped cluster, and prove that every accelerator computes.
license:
  - GPL-3.0-or-later
tags: [infrastructure, linux, hpc, pytorch, gpu, containers]
repository: https://example.org/torchyard/cluster
build_ignore:
  - .[!a]*  # Of the hidden files, only .ansible-lint is shipped, since Galaxy lints what it imports.
  - .ansible
  - "*.tar.gz"
  - "*/__pycache__"
  - Makefile
  - ansible.cfg
  - collections
  - extensions
  - hardware-check.json
  - inventory
  - pyproject.toml
  - pytorch-report
  - pytorch.yml
  - tests
  - tools
