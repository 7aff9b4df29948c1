---
- name: Publish the module files, the job scripts and the researchers' page
  torchyard.cluster._publish:
    run: "{{ __pytorch_folder }}"
    switches: __pytorch_switch
  delegate_to: "{{ __pytorch_plan.builder }}"
  delegate_facts: true
  become: "{{ __pytorch_become }}"
  run_once: true
  ignore_errors: true  # noqa: ignore-errors
  tags: [pytorch_activate]

- name: Put the hub's module files on MODULEPATH
  torchyard.cluster._profile:
    text: "{{ __pytorch_orders.profile }}"
    membership: "{{ __pytorch_orders.enrolment.membership }}"
  when: __pytorch_orders.profile is string
  register: __pytorch_profile
  become: "{{ __pytorch_become }}"
  ignore_errors: true
  ignore_unreachable: true
  tags: [pytorch_activate]
