---
__pytorch_mirror_host: "{{ groups | torchyard.cluster._hosts('mirror', pytorch_registry) }}"
__pytorch_become: true
