---
- name: Check the inventory
  ansible.builtin.import_playbook: shared/guard.yml
  vars:
    __pytorch_reports: true

- name: Offer PyTorch to researchers through Apptainer
  hosts: "{{ groups | torchyard.cluster._hosts('nodes') }}"
  gather_facts: false
  # The configured strategy, such as Mitogen's, but always in its linear form.
  strategy: "{{ lookup('ansible.builtin.config', 'DEFAULT_STRATEGY') | regex_replace('(free|host_pinned)$', 'linear') }}"
  tasks:
    - name: Convert, verify and publish the right image for each node
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        rolespec_validate: false  # the role checks each node's settings, and a bad one reaches the report
      vars:
        pytorch_engine: apptainer
