---
- name: Switch to the approved image
  torchyard.cluster.image_activate:
    deployment: "{{ __pytorch_orders.switch_to }}"
    rollback: "{{ __pytorch_orders.goes_back }}"
    enrolment: "{{ __pytorch_orders.enrolment }}"
  when: __pytorch_orders.switch_to is mapping
  register: __pytorch_switch
  become: true
  ignore_errors: true
  ignore_unreachable: true
