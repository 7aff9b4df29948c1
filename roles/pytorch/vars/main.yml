---
# Where this use of the role keeps what it knows of the fleet, and this node's own part of that.
__pytorch_folder: "{{ __pytorch_run.folder | default('') }}"
__pytorch_orders: "{{ lookup('torchyard.cluster._orders', __pytorch_run.folder | default('')) }}"
__pytorch_become: true
