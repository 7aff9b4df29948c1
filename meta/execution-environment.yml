---
version: 1
dependencies:
  system: meta/ee-bindep.txt
