---
# Each node is surveyed here. flows/deploy.yml then plans, mirrors, pulls, verifies, switches and reports.
# Node tasks ignore errors, so that one bad node stops neither the others nor the report. The last step fails it.
- name: Survey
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

# The include is dynamic, so that run_once lands on a host that takes part.
- name: Deploy and verify
  ansible.builtin.include_tasks: flows/deploy.yml
  tags: ["{{ ansible_run_tags | torchyard.cluster._tags }}"]
