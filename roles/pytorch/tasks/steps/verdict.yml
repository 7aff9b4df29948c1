---
# The summary is printed after the failures, so that it is the last thing on the screen.
- name: Give the verdict
  block:
    - name: Set pytorch_result
      ansible.builtin.set_fact:
        pytorch_result: "{{ __pytorch_orders.result }}"
        cacheable: true  # so that it is in ansible_facts too
      when: __pytorch_orders.result is mapping

    - name: Fail the hosts that have errors
      ansible.builtin.fail:
        msg: "{{ __pytorch_orders.failure }}"
      when:
        - __pytorch_orders.failure is string
        - __pytorch_orders.refused or lookup('torchyard.cluster._setting', 'pytorch_fail_on_error')
  always:
    - name: Summary
      torchyard.cluster._finish:
        run: "{{ __pytorch_folder }}"
      delegate_to: "{{ __pytorch_run.lock_host }}"
      delegate_facts: true
      become: true
      run_once: true
