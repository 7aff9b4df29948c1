---
- name: Fill the registry and the hub from a bundle
  hosts: "{{ groups | torchyard.cluster._hosts('mirror') }}"
  gather_facts: false
  # The configured strategy, such as Mitogen's, but always in its linear form.
  strategy: "{{ lookup('ansible.builtin.config', 'DEFAULT_STRATEGY') | regex_replace('(free|host_pinned)$', 'linear') }}"
  tasks:
    - name: Verify and import the bundle
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        tasks_from: bundle_import
