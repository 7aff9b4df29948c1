---
- name: Tell each node what was found on it
  torchyard.cluster._fleet: {step: reporting.order_actions}
  run_once: true
  ignore_errors: true

- name: Record the findings, write the metrics, set the label, and resume the nodes that are well again
  torchyard.cluster._node: {module: _act}
  when: "'_act' in __pytorch_own.modules and not __pytorch_own.is_to_be_drained"
  become: true
  ignore_errors: true
  ignore_unreachable: true

# One at a time, since each counts the nodes that are drained already.
- name: Do the same on the sick nodes, and drain them
  torchyard.cluster._node: {module: _act}
  when: "'_act' in __pytorch_own.modules and __pytorch_own.is_to_be_drained"
  throttle: 1
  become: true
  ignore_errors: true
  ignore_unreachable: true
