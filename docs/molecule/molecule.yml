---
# Copy this folder to molecule/pytorch in your project, and run: molecule test -s pytorch
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
scenario:
  test_sequence: [converge, idempotence, verify, cleanup]
