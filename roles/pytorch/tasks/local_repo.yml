---
- name: Fill the registry from the mirror host
  delegate_to: "{{ __pytorch_mirror_host }}"
  delegate_facts: true
  become: "{{ not pytorch_registry }}"
  run_once: true
  block:
    - name: Resolve the wanted vendors' tags to digests
      torchyard.cluster._stage:
        name: plan_stock

    - name: Run the registry
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch_registry
        rolespec_validate: false  # the first stage has checked these settings too

    - name: Mirror the images into the registry
      torchyard.cluster._stage:
        name: mirror

    - name: Pin the digests in the lock file
      torchyard.cluster._stage:
        name: pin

    - name: List what the registry holds
      torchyard.cluster._stage:
        name: report_stock
