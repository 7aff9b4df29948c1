---
# Node tasks ignore errors, so that one bad node stops neither the others nor the report. The last step fails it.
# Fleet steps run once, take the results that nodes have registered, and give each node its next __pytorch_orders.
# They ignore errors too: each notes its own failure in the run, and the verdict gives it.
# They are in dynamic includes, so that run_once lands on a host that takes part.
- name: Survey and plan
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]
  block:
    # Registers __pytorch_settings and __pytorch_survey.
    - name: Check the settings and survey the node
      ansible.builtin.import_tasks: steps/survey.yml
      vars:
        __pytorch_engine: "{{ lookup('torchyard.cluster._setting', 'pytorch_engine') }}"

    - name: Install what the node lacks, if the settings ask for it
      torchyard.cluster._prepare_node:
        install_toolkit: "{{ __pytorch_install_toolkit }}"
        install_pigz: "{{ __pytorch_install_pigz }}"
        engine: "{{ lookup('torchyard.cluster._setting', 'pytorch_engine') }}"
        other_engines: "{{ __pytorch_settings.other_engines }}"
        containerd_namespace: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_namespace') }}"
        containerd_address: "{{ lookup('torchyard.cluster._setting', 'pytorch_containerd_address') }}"
        apptainer_program: "{{ lookup('torchyard.cluster._setting', 'pytorch_apptainer_program') }}"
        hub: "{{ lookup('torchyard.cluster._setting', 'pytorch_hub') }}"
        vendor: "{{ lookup('torchyard.cluster._setting', 'pytorch_vendor') }}"
        ignore_devices: "{{ lookup('torchyard.cluster._setting', 'pytorch_ignore_devices') }}"
        detect_timeout: "{{ lookup('torchyard.cluster._setting', 'pytorch_detect_timeout') }}"
      vars:
        __pytorch_install_toolkit: "{{ __pytorch_survey.lacks_toolkit and lookup('torchyard.cluster._setting', 'pytorch_install_nvidia_toolkit') }}"
        __pytorch_install_pigz: "{{ __pytorch_survey.lacks_pigz and lookup('torchyard.cluster._setting', 'pytorch_install_pigz') }}"
      when:
        - __pytorch_survey.accelerator is defined
        - __pytorch_install_toolkit or __pytorch_install_pigz
      register: __pytorch_prepared
      become: true
      ignore_errors: true
      ignore_unreachable: true

    # Takes the three results above, and the lock file. Registers __pytorch_run, __pytorch_plan and __pytorch_claim.
    - name: Choose each node's image
      ansible.builtin.include_tasks: steps/plan.yml

# mirror.yml runs the role pytorch_mirror on the mirror host, and registers pytorch_registry_result and pytorch_mirror_result.
# The plan may add convert.yml and environments.yml, which build in the hub, canaries.yml, which tries a changed image on one
# node of each kind, and pull_others.yml, which pulls the versions that are not the default and registers __pytorch_listed_pulls.
- name: Fill the registry
  ansible.builtin.include_tasks: steps/{{ __pytorch_step }}.yml
  loop: "{{ ['mirror'] + __pytorch_plan.steps_before_pull | default([]) }}"
  loop_control:
    loop_var: __pytorch_step
  vars:
    __pytorch_mirror_resolved: "{{ lookup('ansible.builtin.file', __pytorch_plan.images_file) | from_json }}"
    __pytorch_mirror_scrub: "{{ __pytorch_plan.scrub }}"
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]

# Runs the role pytorch_pull. Registers pytorch_pull_result.
- name: Pull the image
  ansible.builtin.import_tasks: steps/pull.yml
  vars:
    __pytorch_to_pull: "{{ __pytorch_orders.pull }}"
  tags: [pytorch_pull, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_pull') }}"]

# Runs the role pytorch_verify. Registers pytorch_verify_result.
- name: Test the devices in each version
  ansible.builtin.import_tasks: steps/probe.yml
  vars:
    __pytorch_to_probe: "{{ __pytorch_orders.probe }}"
    __pytorch_depends_on: "{{ pytorch_pull_result | default({}) }}"
  tags: [pytorch_verify, "{{ ansible_run_tags | torchyard.cluster._tags('pytorch_verify') }}"]

# Takes pytorch_pull_result and pytorch_verify_result. Compares rates, approves nodes and writes the lock file.
- name: Judge the results
  ansible.builtin.include_tasks: steps/judge.yml
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]

# Runs image_activate. Registers __pytorch_switch.
- name: Switch to the verified image
  ansible.builtin.import_tasks: steps/switch.yml
  tags: [pytorch_activate]

# Takes __pytorch_switch. Writes the report files, sets pytorch_result, fails the nodes that have errors, and prints the table.
# Where nodes use the hub, publish.yml first offers it to researchers. Where they drain themselves or write metrics, act.yml does that.
- name: Report
  ansible.builtin.include_tasks: steps/{{ __pytorch_step }}.yml
  loop: "{{ __pytorch_plan.steps_before_report | default([]) + ['report'] }}"
  loop_control:
    loop_var: __pytorch_step
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]
