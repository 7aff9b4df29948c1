---
- name: Write a bundle for a site inside an air gap
  hosts: localhost
  gather_facts: false
  # The configured strategy, such as Mitogen's, but always in its linear form.
  strategy: "{{ lookup('ansible.builtin.config', 'DEFAULT_STRATEGY') | regex_replace('(free|host_pinned)$', 'linear') }}"
  tasks:
    - name: Download the images and packages that the site needs
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch
        tasks_from: bundle_export
