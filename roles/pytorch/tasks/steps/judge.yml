---
- name: Compare
  tags: [pytorch_verify, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_verify') }}"]
  block:
    - name: Compare the rates
      ansible.builtin.import_tasks: compare.yml

    - name: Mend the copies of an image that may be damaged
      ansible.builtin.include_tasks: "{{ role_path }}/tasks/steps/pull_again.yml"
      when: __pytorch_comparison.pulls_again is defined
      run_once: "{{ __pytorch_comparison.pulls_again is not defined }}"

- name: Approve and pin
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]
  block:
    - name: Approve the nodes on which the image proved itself
      torchyard.cluster._approve:
        run: "{{ __pytorch_folder }}"
        pulls: pytorch_pull_result
        listed_pulls: __pytorch_listed_pulls
      run_once: true
      ignore_errors: true  # noqa: ignore-errors

    - name: Pin the digests
      ansible.builtin.import_tasks: pin.yml
