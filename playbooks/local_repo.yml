---
- name: Fill the registry before any node exists
  hosts: "{{ groups | torchyard.cluster._hosts('mirror') }}"
  gather_facts: false
  # The configured strategy, such as Mitogen's, but always in its linear form.
  strategy: "{{ lookup('ansible.builtin.config', 'DEFAULT_STRATEGY') | regex_replace('(free|host_pinned)$', 'linear') }}"
  tasks:
    - name: Mirror the images that the settings select
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        tasks_from: local_repo
