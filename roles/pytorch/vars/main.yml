---
# What the last fleet step has decided, for the run as a whole and for this host. plugin_utils/_fleet/handout.py has their keys.
__pytorch_run: "{{ lookup('torchyard.cluster._orders') }}"
__pytorch_own: "{{ lookup('torchyard.cluster._orders', inventory_hostname) }}"
__pytorch_become: true
