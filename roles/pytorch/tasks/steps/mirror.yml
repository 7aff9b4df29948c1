---
- name: Fill the registry
  ansible.builtin.import_tasks: mirror_role.yml
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]

- name: Note what the registry can serve
  torchyard.cluster._assign:
    run: "{{ __pytorch_folder }}"
    served: pytorch_registry_result
    mirrored: pytorch_mirror_result
  run_once: true
  ignore_errors: true  # noqa: ignore-errors
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]
