---
- name: Check the inventory
  hosts: all:localhost
  gather_facts: false
  # The configured strategy, such as Mitogen's, but always in its linear form.
  strategy: "{{ lookup('ansible.builtin.config', 'DEFAULT_STRATEGY') | regex_replace('(free|host_pinned)$', 'linear') }}"
  tasks:
    - name: Make sure that there is a node to work on
      torchyard.cluster._fleet:
        step: beginning.check_inventory
        reports: "{{ __pytorch_reports | default(false) }}"
      run_once: true
      tags: [always]
