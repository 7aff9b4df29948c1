---
- name: Fill the registry from the bundle
  delegate_to: "{{ __pytorch_mirror_host }}"
  delegate_facts: true
  become: "{{ not pytorch_registry }}"
  run_once: true
  block:
    - name: Verify the bundle and bring it to the mirror host
      torchyard.cluster._stage:
        name: open_bundle

    - name: Run the registry
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch_registry
        rolespec_validate: false  # the first stage has checked these settings too

    - name: Copy the images into the registry
      torchyard.cluster._stage:
        name: mirror

    - name: Remember what the bundle offers
      torchyard.cluster._stage:
        name: close_bundle

    - name: Pin the digests in the lock file
      torchyard.cluster._stage:
        name: pin

    - name: List what the registry holds
      torchyard.cluster._stage:
        name: report_stock
