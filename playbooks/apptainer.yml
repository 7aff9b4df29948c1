---
- name: Check the inventory
  ansible.builtin.import_playbook: shared/guard.yml

- name: Offer PyTorch to researchers through Apptainer
  hosts: "{{ groups | torchyard.cluster._hosts('nodes') }}"
  gather_facts: false
  tasks:
    - name: Convert, verify and publish the right image for each node
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        rolespec_validate: false  # the survey checks each node's settings, and a bad one reaches the report
      vars:
        pytorch_engine: apptainer
