---
- name: Compare the rates
  ansible.builtin.import_tasks: compare.yml
  tags: [pytorch_verify, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_verify') }}"]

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
