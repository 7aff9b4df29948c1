---
# Ansible's throttle counts all hosts together, and a host that waits for its turn holds a fork. So each source's nodes pull in waves.
- name: Pull from the replicas
  tags: [pytorch_pull, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_pull') }}"]
  block:
    - name: Give each node its replica and its wave
      torchyard.cluster._form_waves:
        run: "{{ __pytorch_folder }}"
      run_once: true
      ignore_errors: true  # noqa: ignore-errors

    # Ansible runs the file once for each number, on the nodes that have that number.
    - name: Join the wave
      ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/wave.yml"
      loop: "{{ __pytorch_orders.waves }}"
      loop_control:
        loop_var: __pytorch_wave

    - name: Note which nodes have their images
      torchyard.cluster._close_waves:
        run: "{{ __pytorch_folder }}"
        listed_pulls: __pytorch_listed_pulls
      run_once: true
      ignore_errors: true  # noqa: ignore-errors
