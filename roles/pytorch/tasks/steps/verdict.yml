---
# The summary is printed after the failures, so that it is the last thing on the screen.
- name: Give the verdict
  block:
    # One task serves all hosts, which spares each a process of its own.
    - name: Set pytorch_result
      ansible.builtin.set_fact:
        pytorch_result: "{{ lookup('torchyard.cluster._orders', __pytorch_host).result }}"
        cacheable: true  # so that it is in ansible_facts too
      loop: "{{ __pytorch_run.reported }}"
      loop_control:
        loop_var: __pytorch_host
      delegate_to: "{{ __pytorch_host }}"
      delegate_facts: true
      run_once: true
      vars:  # It connects to no host, so what is wrong with one's connection must not fail it for all.
        ansible_connection: local
        ansible_become: false

    - name: Fail the hosts that have errors
      ansible.builtin.fail:
        msg: "{{ __pytorch_own.failure }}"
      when: __pytorch_own.failure is string
      run_once: "{{ not __pytorch_run.needs.fail }}"
  always:
    - name: Summary
      torchyard.cluster._fleet: {step: reporting.finish}
      delegate_to: "{{ __pytorch_run.lock_host }}"
      delegate_facts: true
      become: true
      run_once: true
