---
- name: Compare the rates
  ansible.builtin.import_tasks: compare.yml
  tags: [pytorch_verify, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_verify') }}"]

- name: Approve and pin
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]
  run_once: true
  block:
    - name: Approve the nodes on which the image proved itself
      torchyard.cluster._approve:
        run: "{{ __pytorch_folder }}"
        pulls: pytorch_pull_result
      register: __pytorch_approval
      ignore_errors: true

    - name: Pin the digests in the lock file
      torchyard.cluster._pin:
        run: "{{ __pytorch_folder }}"
      when: __pytorch_approval.has_pins | default(false)
      ignore_errors: true  # noqa: ignore-errors
