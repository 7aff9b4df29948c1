---
- name: Run the registry and mirror the images
  when: __pytorch_plan.needs_mirror | default(false) and __pytorch_claim is not failed
  delegate_to: "{{ __pytorch_run.mirror_host }}"
  delegate_facts: true
  run_once: true
  ignore_errors: true  # noqa: ignore-errors
  ignore_unreachable: true
  block:
    - name: Use the role pytorch_mirror  # noqa: var-naming[no-role-prefix]
      ansible.builtin.import_role:
        name: torchyard.cluster.pytorch_mirror
        rolespec_validate: false  # The settings have been checked.
      vars:
        pytorch_mirror_images: []
        __pytorch_mirror_cluster: "{{ __pytorch_plan.cluster }}"
        # The plan has looked for these on the registry's host too.
        pytorch_registry_address: "{{ __pytorch_plan.registry.registry_address }}"
        pytorch_registry_port: "{{ __pytorch_plan.registry.registry_port }}"
        pytorch_registry_push_port: "{{ __pytorch_plan.registry.registry_push_port }}"
        pytorch_registry_open_firewall: "{{ __pytorch_plan.registry.registry_open_firewall }}"
        pytorch_registry_anonymous: "{{ __pytorch_plan.registry.registry_anonymous }}"
        pytorch_registry_storage: "{{ __pytorch_plan.registry.registry_storage }}"
        pytorch_registry_image: "{{ __pytorch_plan.registry.registry_image }}"
