---
galaxy_info:
  author: Torchyard maintainers
  description: Make each node trust the registry and hold an image, without switching to it.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
# Each use does the whole job again, even within one play.
allow_duplicates: true
dependencies: []
