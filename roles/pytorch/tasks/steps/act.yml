---
- name: Act on what was found
  tags: [pytorch_verify, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_verify') }}"]
  block:
    - name: Tell each node what was found on it
      torchyard.cluster._order_actions:
        run: "{{ __pytorch_folder }}"
        switches: __pytorch_switch
        profiles: __pytorch_profile
      run_once: true
      ignore_errors: true  # noqa: ignore-errors

    - name: Write the metrics, set the label, and resume the nodes that are well again
      torchyard.cluster._act:
        check: "{{ __pytorch_orders.act.check }}"
        metrics_dir: "{{ __pytorch_orders.act.metrics_dir }}"
        node_label: "{{ __pytorch_orders.act.node_label }}"
        drain: "{{ __pytorch_orders.act.drain }}"
      when: __pytorch_orders.act is mapping and not __pytorch_orders.act.is_to_be_drained
      register: __pytorch_acted
      become: true
      ignore_errors: true
      ignore_unreachable: true

    # One at a time, since each counts the nodes that are drained already.
    - name: Drain the sick nodes, and write their metrics
      torchyard.cluster._act:
        check: "{{ __pytorch_orders.act.check }}"
        metrics_dir: "{{ __pytorch_orders.act.metrics_dir }}"
        node_label: "{{ __pytorch_orders.act.node_label }}"
        drain: true
        drain_limit: "{{ __pytorch_orders.act.drain_limit }}"
        counted: "{{ __pytorch_orders.act.counted }}"
      when: __pytorch_orders.act is mapping and __pytorch_orders.act.is_to_be_drained
      register: __pytorch_drained
      throttle: 1
      become: true
      ignore_errors: true
      ignore_unreachable: true
