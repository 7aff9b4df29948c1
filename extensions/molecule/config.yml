---
# Shared by the scenarios. Run them inside the lab's network: tests/lab/run molecule test --all
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  cfg:
    defaults:
      collections_path: ${MOLECULE_PROJECT_DIRECTORY}/collections
    connection:
      pipelining: true
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/.lab/inventory
        - --extra-vars=pytorch_state_dir=${MOLECULE_PROJECT_DIRECTORY}/.lab/.torchyard
        - --extra-vars=pytorch_report_dir=${MOLECULE_PROJECT_DIRECTORY}/.lab/report
  playbooks:
    create: ../shared/create.yml
    destroy: ../shared/destroy.yml
verifier:
  name: testinfra
  options:
    v: true
    ansible-inventory: ${MOLECULE_PROJECT_DIRECTORY}/.lab/inventory
