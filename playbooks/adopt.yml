---
- name: Check the inventory
  ansible.builtin.import_playbook: shared/guard.yml

- name: Rebuild the state folder from the nodes and the registry
  hosts: "{{ groups | torchyard.cluster._hosts('nodes') }}"
  gather_facts: false
  # The configured strategy, such as Mitogen's, but always in its linear form.
  strategy: "{{ lookup('ansible.builtin.config', 'DEFAULT_STRATEGY') | regex_replace('(free|host_pinned)$', 'linear') }}"
  tasks:
    - name: Adopt what the nodes run, and change no image
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        tasks_from: adopt
