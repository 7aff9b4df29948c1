---
__pytorch_mirror_site_registry: "{{ lookup('torchyard.cluster._setting', 'pytorch_registry') | default({}, true) }}"
