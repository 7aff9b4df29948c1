---
- name: Build, verify and publish environments
  vars:
    __pytorch_become: "{{ pytorch_hub is not match('~') }}"
  block:
    - name: Survey accelerators
      torchyard.cluster._stage:
        name: survey
        environment: true
      become: "{{ __pytorch_become }}"

    - name: Choose each node's build of PyTorch
      torchyard.cluster._stage:
        name: plan_environments
      run_once: true
      register: __pytorch_plan

    - name: Solve and install the environments in the hub
      torchyard.cluster._stage:
        name: build_environments
      delegate_to: "{{ __pytorch_plan.builder or 'localhost' }}"
      delegate_facts: true
      become: "{{ __pytorch_become }}"
      run_once: true
      when: __pytorch_plan.builder is not none

    - name: Test the devices
      ansible.builtin.import_tasks: parts/test.yml

    - name: Accept the environments that proved themselves
      torchyard.cluster._stage:
        name: accept_environments
      run_once: true

    - name: Offer the hub to researchers
      ansible.builtin.include_tasks: parts/publish.yml
      when: __pytorch_plan.builder is not none

    - name: Report and give the verdict
      ansible.builtin.import_tasks: parts/report.yml
