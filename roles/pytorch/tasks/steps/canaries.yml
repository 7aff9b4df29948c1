---
- name: Try the new image on canaries first
  tags: [pytorch_verify, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_verify') }}"]
  block:
    - name: Choose a canary of each hardware kind
      torchyard.cluster._choose_canaries:
        run: "{{ __pytorch_folder }}"
      run_once: true
      ignore_errors: true  # noqa: ignore-errors

    - name: Pull the new image on the canaries
      ansible.builtin.import_tasks: pull.yml
      vars:
        __pytorch_to_pull: "{{ __pytorch_orders.pull }}"

    - name: Pull the new images of their other versions
      ansible.builtin.import_tasks: pull_listed.yml

    - name: Test the canaries' devices in it
      ansible.builtin.import_tasks: probe.yml
      vars:
        __pytorch_depends_on: "{{ pytorch_pull_result | default({}) }}"

    - name: Hold back the kinds whose canary did not pass
      torchyard.cluster._judge_canaries:
        run: "{{ __pytorch_folder }}"
        pulls: pytorch_pull_result
        listed_pulls: __pytorch_listed_pulls
        probes: pytorch_verify_result
      run_once: true
      ignore_errors: true  # noqa: ignore-errors
