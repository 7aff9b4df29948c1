---
# The summary is printed after the failures, so that it is the last thing on the screen.
- name: Give the verdict
  block:
    - name: Set pytorch_result
      ansible.builtin.set_fact:
        pytorch_result: "{{ __pytorch_orders.result }}"
        cacheable: true  # so that it is in ansible_facts too
      when: __pytorch_orders.result is mapping

    - name: Find the hosts that have errors
      ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/fail.yml"
      when: __pytorch_orders.failure is string
      run_once: "{{ not __pytorch_orders.anyone.fails }}"
  always:
    - name: Summary
      torchyard.cluster._finish:
        run: "{{ __pytorch_folder }}"
      delegate_to: "{{ __pytorch_run.lock_host }}"
      delegate_facts: true
      become: true
      run_once: true
