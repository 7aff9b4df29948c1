---
argument_specs:
  main:
    short_description: Put the right PyTorch on each node and prove that every device computes
    description: Surveys the nodes, mirrors their images, pulls, verifies, activates and reports.
    options: &options
      pytorch_catalog:
        description: >-
          Which set of default images to use. V(auto) is V(current), but a cluster that has pinned Omnia's images keeps
          them until O(pytorch_update), and with O(pytorch_omnia_input) it is V(omnia). V(omnia) falls through to
          V(current) for hardware that its images cannot serve.
        type: str
        choices: [auto, current, omnia]
        default: auto
      pytorch_images:
        description: >-
          The image for each vendor, in place of the catalog's, as in C({nvidia: nvcr.io/nvidia/pytorch:25.12-py3}). The
          keys are C(cpu), C(nvidia), C(amd) and C(gaudi). A list gives several images in order of preference. A Gaudi
          name may hold C({version}), C({os}) and C({torch}), which follow the node's driver.
        type: dict
        default: {}
      pytorch_versions:
        description: >-
          Further versions of PyTorch, side by side. Each name has the settings in which that version differs, without
          their prefix, as in C({"2.4": {images: {nvidia: NAME}}, conda: {env_tool: conda, env_torch: "2.13.0"}}).
        type: dict
        default: {}
      pytorch_default_version:
        description: The name in C(pytorch_versions) that users get when they name none. Empty means what the other settings give.
        type: str
        default: ""
      pytorch_rollback_versions:
        description: The versions that C(rollback.yml) takes back, by name or as V(default). Empty means all that have a previous image.
        type: list
        elements: str
        default: []
      pytorch_update:
        description: >-
          Set this to V(true), or to a list of vendors and versions, to resolve tags and solve environments again, and roll out the
          result. Otherwise the locks decide. V(held) resolves nothing, and brings the nodes that are held back to the lock file's images.
        type: raw
        default: false
      pytorch_canary:
        description: Set this on a node to have it try new images first for its kind of hardware. Otherwise an idle node is chosen.
        type: bool
        default: false
      pytorch_replica:
        description: The host in the group C(pytorch_registry_replicas) that this node pulls from, such as its rack's. Empty spreads the nodes evenly.
        type: str
        default: ""
      pytorch_omnia_input:
        description: An Omnia C(input) folder on the controller. Its PyTorch images, user registries and proxy are used, and so is Omnia's own registry.
        type: path
        default: ""
      pytorch_upstreams:
        description: >-
          Where and how to fetch the images of each upstream host, as in C({docker.io: {address: cache.example.org/hub}}).
          Each host may have C(address), C(ca_file), C(username) and C(password). An address that starts with C(http://)
          is used without TLS. C(ca_file) is on the controller.
        type: dict
        default: {}
      pytorch_registry:
        description: >-
          A registry that the site already has, as C(address) (C(host[:port][/prefix])), C(ca_file), C(username), C(password) and C(push).
          With C(push) false it is only pulled from. Empty means that Torchyard runs its own.
        type: dict
        default: {}
      pytorch_proxy:
        description: The URL of a proxy for reaching upstreams. The local registry never goes through it.
        type: str
        default: ""
      pytorch_no_proxy:
        description: >-
          The upstream hosts and domains to reach without C(pytorch_proxy).
        type: list
        elements: str
        default: []
      pytorch_retries:
        description: >-
          How many more times to try, with growing pauses, when a registry is unreachable or answers 5xx.
        type: int
        default: 3
      pytorch_transfer_timeout:
        description: Seconds for one image to be mirrored or pulled.
        type: int
        default: 7200
      pytorch_pull_concurrency:
        description: How many nodes pull at once from each replica. Without replicas, from the registry, and at most Ansible's C(forks). V(0) is no limit.
        type: int
        default: 20
      pytorch_install_pigz:
        description: Install pigz on nodes whose engine unpacks faster with it.
        type: bool
        default: false
      pytorch_progress_interval:
        description: Seconds between lines of progress during a long mirror, export, pull or build.
        type: int
        default: 15
      pytorch_mirror_vendors:
        description: The vendors whose images C(local_repo.yml) mirrors.
        type: list
        elements: str
        choices: [cpu, nvidia, amd, gaudi]
        default: [cpu, nvidia, amd]
      pytorch_mirror_platforms:
        description: The platforms that C(local_repo.yml) mirrors.
        type: list
        elements: str
        default: [linux/amd64]
      pytorch_mirror_gaudi_versions:
        description: The Gaudi driver releases, such as V(1.19.0), whose images C(local_repo.yml) mirrors.
        type: list
        elements: str
        default: []
      pytorch_bundle:
        description: The folder, on the controller, of the bundle to write or read.
        type: path
        default: ""
      pytorch_bundle_fingerprint:
        description: The fingerprint that the export printed. The import refuses a bundle that has another. Empty takes any whole bundle.
        type: str
        default: ""
      pytorch_bundle_request:
        description: >-
          The C(request.json) that C(survey.yml) wrote. Without it, the export takes the same images as C(local_repo.yml).
        type: path
        default: ""
      pytorch_bundle_registry_image:
        description: Put the registry's own image in the bundle even if no request asks for it.
        type: bool
        default: false
      pytorch_remove_registry_data:
        description: >-
          Let C(uninstall.yml) also delete the images that were mirrored for this cluster, and the SIF files and environments that researchers use
          in the hub.
        type: bool
        default: false
      pytorch_engine:
        description: >-
          The container engine to use. V(auto) is the one that the node used before, or else the first of the others that
          works.
        type: str
        choices: [auto, nerdctl, podman, docker, apptainer]
        default: auto
      pytorch_containerd_namespace:
        description: >-
          Overrides the namespace that the node's nerdctl is configured for. Where it is configured for none, a node of Kubernetes
          that has no image of ours yet uses C(k8s.io).
        type: str
        default: ""
      pytorch_containerd_address:
        description: Overrides the socket that the node's nerdctl is configured for. That of k3s or RKE2 is found without it.
        type: str
        default: ""
      pytorch_vendor:
        description: >-
          Treat the node as this vendor's, whatever is detected.
        type: str
        choices: [auto, cpu, nvidia, amd, gaudi]
        default: auto
      pytorch_require_accelerator:
        description: Give no image to a node whose cards have no driver or are not served, in place of the CPU image, and fail it.
        type: bool
        default: false
      pytorch_ignore_devices:
        description: PCI addresses of cards to overlook, such as a display card or one passed to a virtual machine.
        type: list
        elements: str
        default: []
      pytorch_ignore_checks:
        description: >-
          The codes of refusals to turn into warnings, such as V(store_in_ram). This works for those that are made before
          the download. Warnings of health or likeness, such as V(link_degraded) or V(odd_driver), are dropped altogether.
          V(device_busy) tests a card even if a process is using it, as on a desktop.
        type: list
        elements: str
        default: []
      pytorch_detect_timeout:
        description: Seconds for each call of a vendor's tool.
        type: int
        default: 60
      pytorch_install_nvidia_toolkit:
        description: Install the NVIDIA Container Toolkit from the node's repositories, and write its CDI spec, where they are missing or stale.
        type: bool
        default: false
      pytorch_launch_flags:
        description: >-
          Which privileges containers get. V(minimal) grants the least that works, and V(omnia) what Omnia documents.
        type: str
        choices: [minimal, omnia]
        default: minimal
      pytorch_shm_size:
        description: The size of C(/dev/shm) in containers, which data loaders and NCCL use. It needs a unit, as in V(16g), V(16GB) or V(1.5 GiB).
        type: str
        default: 8g
      pytorch_binds:
        description: Folders that C(pytorch-run) shows under another name or read-only, where they exist, each as C(source[:target][:ro]).
        type: list
        elements: str
        default: []
      pytorch_engine_args:
        description: More arguments for the engine's C(run) command, such as V(--ulimit=memlock=-1). V(--contain) keeps the host's folders out.
        type: list
        elements: str
        default: []
      pytorch_verify_level:
        description: How deep to test each device. With V(none), images are activated untested, and no finding of a probe ends.
        type: str
        choices: [smoke, full, none]
        default: smoke
      pytorch_verify_timeout:
        description: Seconds for the test of one device, importing torch included.
        type: int
        default: 300
      pytorch_burn_in:
        description: Seconds for which all of a node's devices are loaded together after their test, with every result checked.
        type: int
        default: 0
      pytorch_verify_concurrency:
        description: How many nodes are tested at once. V(0) leaves it to Ansible's C(forks).
        type: int
        default: 0
      pytorch_verify_user:
        description: >-
          An ordinary user to test as, so that a pass means that researchers can run it. Empty means the user that Ansible has become,
          but C(nobody) in place of root for what is in the hub.
        type: str
        default: ""
      pytorch_verify_through:
        description: With V(slurm), the test of a node is a job that waits until it can have the whole node.
        type: str
        choices: [direct, slurm]
        default: direct
      pytorch_slurm_wait:
        description: >-
          Seconds that the test may wait for Slurm to give it the node. A node that stays busy is reported as untested.
        type: int
        default: 600
      pytorch_slurm_args:
        description: >-
          More arguments for the C(srun) that runs the test, such as V(--account=admin).
        type: list
        elements: str
        default: []
      pytorch_verify_network:
        description: >-
          Also run an all-reduce across the nodes that have this setting and the same image.
        type: bool
        default: false
      pytorch_network_address:
        description: >-
          This node's address for the all-reduce across nodes. Empty means the address that Ansible uses.
        type: str
        default: ""
      pytorch_network_port:
        description: >-
          The port for the all-reduce across nodes. The next port is used too.
        type: int
        default: 29650
      pytorch_network_timeout:
        description: >-
          Seconds for the nodes to join the all-reduce across nodes, and again for the all-reduce itself.
        type: int
        default: 120
      pytorch_slow_peer_shortfall:
        description: >-
          A device is slow only if it is at least this fraction below the median of its peers.
        type: float
        default: 0.08
      pytorch_slow_peer_deviations:
        description: >-
          A device is slow only if it is also this many robust standard deviations below the median of its peers. Such
          noise never excuses more than half of that median.
        type: float
        default: 3.5
      pytorch_slow_history_shortfall:
        description: A device is slow when it is this fraction below its own earlier rate. V(1) turns the test off.
        type: float
        default: 0.15
      pytorch_slow_datasheet_fraction:
        description: A device is slow when it has less than this fraction of what its model can reach. V(0) turns the test off.
        type: float
        default: 0.5
      pytorch_slow_is_error:
        description: Fail a node that has a slow device, instead of warning.
        type: bool
        default: false
      pytorch_metrics_dir:
        description: The folder of node_exporter's textfile collector. Each run and each of the node's own checks writes C(torchyard.prom) there.
        type: str
        default: ""
      pytorch_drain:
        description: >-
          Drain a node in Slurm, or cordon it in Kubernetes, while it has an error of its hardware, and give it back once it is well.
        type: bool
        default: false
      pytorch_drain_limit:
        description: The share of the scheduler's nodes that Torchyard may keep drained or cordoned at once. One node is always allowed.
        type: float
        default: 0.1
      pytorch_node_label:
        description: >-
          The key of a Kubernetes label, such as C(example.org/pytorch). A node has it while its image has passed there, with the
          vendor as its value. Empty means that no node is labelled.
        type: str
        default: ""
      pytorch_hub:
        description: >-
          A folder that the builder and all nodes share, for SIF files, environments and module files. For
          C(python_env.yml), one that starts with C(~/) needs no root.
        type: str
        default: /opt/torchyard/hub
      pytorch_builder:
        description: >-
          The inventory host that writes to the hub. Empty means the first in the group C(login), or else the first working node.
        type: str
        default: ""
      pytorch_build_tmp:
        description: >-
          The builder's folder for temporary files. Converting an image takes about five times its compressed size there. If the default
          is mounted noexec, C(/var/cache) or the hub is used.
        type: str
        default: /var/tmp
      pytorch_apptainer_program:
        description: The path of Apptainer or Singularity. Empty means whichever is on C(PATH).
        type: str
        default: ""
      pytorch_apptainer_args:
        description: More arguments for C(apptainer exec). C(pytorch_engine_args) is for the other engines.
        type: list
        elements: str
        default: []
      pytorch_apptainer_build_args:
        description: More arguments for C(apptainer build).
        type: list
        elements: str
        default: []
      pytorch_site_image:
        description: >-
          What Apptainer nodes run in place of their plain image. Either C(definition), a file on the controller, or lists of C(conda)
          and C(pip) packages to add to that image.
        type: dict
        default: {}
      pytorch_env_tool:
        description: What C(python_env.yml) builds with. V(conda) stands for micromamba, mamba or conda, and V(pip) makes a venv.
        type: str
        choices: [conda, pip]
        default: conda
      pytorch_env_torch:
        description: >-
          The version of PyTorch in the conda environment or venv.
        type: str
        default: "2.13.0"
      pytorch_env_python:
        description: >-
          The version of Python in the conda environment or venv, such as V(3.12). Empty means the solver's choice, or for
          a venv the builder's C(python3) if PyTorch has wheels for it, and else the newest that it has wheels for.
        type: str
        default: ""
      pytorch_env_packages:
        description: >-
          More packages for the conda environment or venv, such as V(torchvision).
        type: list
        elements: str
        default: []
      pytorch_env_build:
        description: >-
          The build of PyTorch in the conda environment or venv, such as V(cpu), V(cu126) or V(rocm7.2). V(auto) follows
          each node's hardware.
        type: str
        default: auto
      pytorch_conda_program:
        description: The path of micromamba, mamba or conda on the builder. Empty means the first of them on C(PATH).
        type: str
        default: ""
      pytorch_conda_channels:
        description: >-
          The conda channels to solve from, as names, URLs or folders on the builder.
        type: list
        elements: str
        default: [conda-forge]
      pytorch_pip_index:
        description: The URL of pip's index. Empty means pip's own setting, or no index if there is a wheel folder.
        type: str
        default: ""
      pytorch_torch_index:
        description: The URL of an index with one build of PyTorch's wheels, in which C({build}) stands for the build's name.
        type: str
        default: ""
      pytorch_wheel_dir:
        description: A folder of wheels that the builder, and users who add packages, can read.
        type: str
        default: ""
      pytorch_module_name:
        description: The name of the hub's module. If the site has a module of the same name, that one stays the default.
        type: str
        default: pytorch
      pytorch_module_default:
        description: >-
          Whether C(module load pytorch) gives the SIF files, the conda environment or the venv. V(auto) keeps the first
          that was published. C(pytorch_default_version) comes before it.
        type: str
        choices: [auto, apptainer, conda, pip]
        default: auto
      pytorch_site_modules:
        description: Modules of your own that C(module load pytorch) loads first.
        type: list
        elements: str
        default: []
      pytorch_site_notes:
        description: Your own words for researchers, such as a policy or a contact, in Markdown. They head their page and C(module help).
        type: str
        default: ""
      pytorch_schedulers:
        description: The schedulers to write job scripts for. Empty means those on the builder's C(PATH), or else both.
        type: list
        elements: str
        choices: [slurm, gridengine]
        default: []
      pytorch_job:
        description: >-
          What the job scripts ask the scheduler for, as in C({partition: gpu, memory: 32G}). The keys are C(partition),
          C(queue), C(account), C(gpus), C(gres), C(cpus), C(memory), C(memory_resource), C(time),
          C(parallel_environment), C(slurm_lines) and C(gridengine_lines).
        type: dict
        default: {}
      pytorch_fail_on_error:
        description: >-
          Fail a node that has an error. When this is false, errors are reported and the play goes on.
        type: bool
        default: true
      pytorch_state_dir:
        description: >-
          The folder on the controller for C(lock.json), the environments' locks and each node's history. Empty means C(.torchyard)
          beside the inventory, or C(.torchyard/inventories/NAME) if another inventory in the same folder has that already.
          A home install has it in the hub.
        type: path
        default: ""
      pytorch_report_dir:
        description: The folder on the controller for reports. A home install has the default one in the hub.
        type: path
        default: pytorch-report
  local_repo:
    short_description: Fill the registry before any node exists
    description: Mirrors every candidate image of the vendors and platforms that the settings name.
    options: *options
  survey:
    short_description: List the nodes' hardware and problems
    description: Changes nothing on any host, and asks no registry.
    options: *options
  verify:
    short_description: Test every device in the image that is active
    description: Asks no registry, and writes nothing to the nodes but their open findings.
    options: *options
  rollback:
    short_description: Return nodes and lock file to the previous digests
    description: Pulls only what a node lacks, and verifies afterwards. With C(--limit), the lock file stays and the nodes are held back.
    options: *options
  adopt:
    short_description: Rebuild the state folder from the nodes and the registry
    description: Asks no upstream, and changes no node's image.
    options: *options
  prune:
    short_description: Remove old images from nodes and registry
    description: Keeps the current and the previous ones.
    options: *options
  uninstall:
    short_description: Remove what Torchyard made
    description: Images in the registry and the hub go only when asked.
    options: *options
  bundle_export:
    short_description: Write a bundle for a site inside an air gap
    description: Runs on the controller alone.
    options: *options
  bundle_import:
    short_description: Fill the registry from a bundle
    description: Checks every byte of it first.
    options: *options
  python_env:
    short_description: Build, verify and publish a conda environment or a venv
    description: Chooses the build for each node's hardware, and offers it as a module.
    options: *options
