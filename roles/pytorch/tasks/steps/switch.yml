---
- name: Switch to the approved image
  torchyard.cluster.image_activate:
    versions: "{{ __pytorch_orders.switch }}"
    enrolment: "{{ __pytorch_orders.enrolment }}"
  when: __pytorch_orders.switch is mapping
  register: __pytorch_switch
  become: true
  ignore_errors: true
  ignore_unreachable: true
