---
galaxy_info:
  author: Torchyard maintainers
  description: Copy images into a local registry, by digest.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
# Each use does the whole job again, even within one play.
allow_duplicates: true
dependencies: []
