---
- name: Fail the hosts that have errors
  ansible.builtin.fail:
    msg: "{{ __pytorch_orders.failure }}"
  when: __pytorch_orders.refused or lookup('torchyard.cluster._setting', 'pytorch_fail_on_error')
