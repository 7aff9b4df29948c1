"""Every problem that Torchyard reports. docs/reference/problems.md is generated from this table."""

from __future__ import annotations

ERROR, WARNING = "error", "warning"

# topic -> code -> (usual severity, what it means, what to do)
TOPICS: dict[str, dict[str, tuple[str, str, str]]] = {
    "Settings and stored files": {
        "bad_setting": (
            ERROR,
            "A setting has a value that cannot be used.",
            "Correct the setting; docs/reference/variables.md lists them all.",
        ),
        "bad_file": (
            ERROR,
            "A file that Torchyard keeps is damaged or cannot be written.",
            "Restore or repair the file that the message names.",
        ),
        "newer_format": (ERROR, "A file was written by a later release.", "Upgrade the torchyard.cluster collection."),
        "setting_ignored": (
            WARNING,
            "A setting has no effect on this node.",
            "Set it only for the nodes that can use it, or add setting_ignored to pytorch_ignore_checks.",
        ),
        "state_mended": (
            WARNING,
            "A node's history, its state or its copy of an image was damaged or lost, and has been restored or started again.",
            "Nothing, unless it happens again. Then check the disk.",
        ),
        "already_running": (ERROR, "Another run is changing the same cluster.", "Wait for it to end."),
        "run_lock_skipped": (
            WARNING,
            "The host that keeps the cluster's run lock could not be used, so this run went on without it.",
            "Make sure that nobody else is changing the cluster, and repair that host.",
        ),
        "run_unfinished": (ERROR, "The run is still under way, or was ended before its report.", "Read its output, and run again."),
        "lock_stale": (
            ERROR,
            "The cluster was changed with a lock file that this one does not descend from. Nothing was changed.",
            "Fetch the newer lock file from whoever made it, as with git pull, or run adopt.yml to take it from the cluster.",
        ),
        "lock_foreign": (
            ERROR,
            "The lock file belongs to another cluster than the nodes do. Nothing was changed.",
            "Set pytorch_state_dir to this cluster's own folder. If that is lost, name a new one and run adopt.yml.",
        ),
        "node_foreign": (
            ERROR,
            "A node belongs to another cluster than the rest, and was left alone.",
            "Take it out of this inventory. To move it here, run uninstall.yml on it with its own inventory, or adopt.yml with this one.",
        ),
        "node_changed": (ERROR, "Something else changed the node during this run, so it was left alone.", "Run again."),
        "same_machine": (WARNING, "Two names in the inventory lead to one machine.", "Keep one of the names, or correct ansible_host."),
        "foreign_data": (
            ERROR,
            "A folder or a file that Torchyard would write holds somebody else's data. It was left alone.",
            "Name another folder, or move that data away.",
        ),
        "lock_missing": (
            ERROR,
            "Nodes run an image that the lock file does not have.",
            "Restore the lock file or set pytorch_state_dir. If it is lost, adopt.yml rebuilds it, and needs no upstream.",
        ),
        "bad_bundle": (
            ERROR,
            "A bundle is incomplete or was altered. The registry was not touched.",
            "Copy the bundle again, or export it again.",
        ),
    },
    "Upgrades and clean-up": {
        "rollout_held": (
            WARNING,
            "A node keeps its image because a canary did not approve the new one. It is an error if the canary could not be tested.",
            "See the canary's own problem. If it was busy, run again when it is free, or choose another with pytorch_canary.",
        ),
        "not_switched": (
            ERROR,
            "A node did not get the change that was asked for, because it could not be tested there.",
            "Run again when the node is free: --limit @pytorch-report/failed-hosts.txt. pytorch_verify_through=slurm waits for it.",
        ),
        "update_waiting": (
            WARNING,
            "An imported bundle has a newer image for a name that is pinned, or other packages for an environment that is locked.",
            "Run pytorch.yml, or python_env.yml, with -e pytorch_update=true to roll it out.",
        ),
        "node_held": (
            WARNING,
            "A node stays on an image that is not the lock file's, since it was rolled back alone, or nobody has asked for that one.",
            "To bring it to the lock file's image, run pytorch.yml with -e pytorch_update=held.",
        ),
        "unexplained_change": (
            WARNING,
            "A node would have got another image, although nobody had asked for that. It keeps its own, and is held on it.",
            "If the lock file's image is the right one, run pytorch.yml with -e pytorch_update=held.",
        ),
        "no_previous": (
            ERROR,
            "A rollback has nothing to return to, or a node cannot get the image that it is to go back to.",
            "Name the image that you want by its digest in pytorch_images, and run pytorch.yml.",
        ),
        "image_kept": (
            ERROR,
            "The engine would not remove an image, or a damaged layer of one.",
            "Start the engine, or remove the containers and pods that use the image, finished ones too, and run again.",
        ),
        "registry_kept": (
            WARNING,
            "The registry or the hub, or a part of it, was left alone because somebody may still need it.",
            "Run again without --limit when every node can be reached, or take retired nodes out of the inventory.",
        ),
    },
    "Reaching a host": {
        "unreachable": (ERROR, "Ansible could not connect.", "Check that the host is up and that ssh to it works, then run again."),
        "no_answer": (
            ERROR,
            "A host did not answer in time, and was given up.",
            "Check that it is not frozen, that its link is up, and that its Python starts. A hung mount can cause this too.",
        ),
        "python_missing": (
            ERROR,
            "The host lacks a Python that is needed: 3.9 or later for the modules, or the one of a venv.",
            "Install one beside the system's, or name one in ansible_python_interpreter.",
        ),
        "step_failed": (ERROR, "A step could not run on the host.", "The message has the host's own words; -vvv shows more."),
        "package_failed": (ERROR, "An OS package could not be installed.", "The message has the package manager's own words."),
    },
    "Hardware and drivers": {
        "no_driver": (
            ERROR,
            "Cards are present, but none is bound to its vendor's driver. For display cards it is a warning.",
            "Install or load the vendor's driver. If the node is meant to do without, set pytorch_vendor=cpu for it.",
        ),
        "accelerator_gone": (
            ERROR,
            "An accelerator that worked before has lost its driver or left the bus.",
            "Restore the driver or the cards. If the change is meant, set pytorch_vendor for this node.",
        ),
        "device_missing": (
            ERROR,
            "A card that the node had before is no longer on the PCI bus.",
            "Look in dmesg, then reseat the card or power-cycle the node. If it was taken out, list it in pytorch_ignore_devices.",
        ),
        "device_unbound": (
            ERROR,
            "One card is not bound to the vendor's driver, while others are.",
            "Bind the card to the vendor's driver, or list its address in pytorch_ignore_devices.",
        ),
        "device_lost": (
            ERROR,
            "A card is on the PCI bus, but the driver cannot use it.",
            "Look for the card's address in dmesg, then reset the card or power-cycle the node.",
        ),
        "driver_mismatch": (
            ERROR,
            "The loaded kernel module and the driver's libraries differ in version.",
            "Reboot the node so that the module that matches the libraries is loaded.",
        ),
        "fabric_not_ready": (ERROR, "The NVLink fabric is not up.", "Start nvidia-fabricmanager, at the same version as the driver."),
        "mig_no_instances": (
            ERROR,
            "MIG is enabled on a card that has no instances.",
            "Create instances (nvidia-smi mig -cgi PROFILE -C) or turn MIG off (nvidia-smi -mig 0).",
        ),
        "vgpu_unlicensed": (
            WARNING,
            "A vGPU has no licence, so the driver will slow it down.",
            "Check nvidia-gridd and the licence server.",
        ),
        "tool_timeout": (
            ERROR,
            "The vendor's tool hung, which a stuck card or driver causes.",
            "Look in dmesg and reboot the node. If the tool is merely slow, raise pytorch_detect_timeout.",
        ),
        "tool_failed": (
            ERROR,
            "The vendor's tool could not reach the driver.",
            "Run the tool on the node, look in dmesg, and reload the driver.",
        ),
        "tool_unusable": (
            WARNING,
            "The vendor's tool is missing, or printed a format that is not known.",
            "Put the tool that belongs to the driver on root's PATH. Until then only the probe judges the cards.",
        ),
        "mixed_vendors": (
            WARNING,
            "A node has cards from several vendors, and only one vendor's are used.",
            "Set pytorch_vendor for this node to choose, which also ends this warning.",
        ),
        "devices_undetected": (
            WARNING,
            "pytorch_vendor names a vendor whose cards were not found.",
            "Remove pytorch_vendor unless detection is wrong. Only the first device is tested.",
        ),
        "device_node_missing": (ERROR, "A device file is absent on the node.", "Load the driver and check its udev rules."),
        "accelerator_unused": (
            WARNING,
            "A node has an accelerator that Torchyard does not serve, and gets the CPU image.",
            "If that is meant, set pytorch_vendor=cpu for this node, which ends this warning.",
        ),
        "device_added": (
            WARNING,
            "A card has come or changed since the deployment, so pytorch-run does not offer it.",
            "Run pytorch.yml on this node.",
        ),
    },
    "Health": {
        "memory_failed": (
            ERROR,
            "The driver can no longer repair a card's memory.",
            "Have the card replaced. Its evidence in the report has what the vendor will ask for.",
        ),
        "reset_needed": (
            ERROR,
            "The driver says that a card must be reset before it is used again.",
            "End its jobs, and reset it (nvidia-smi --gpu-reset) or reboot the node. If this comes back, ask the vendor.",
        ),
        "ecc_errors": (
            WARNING,
            "A card has had errors in its memory that could not be corrected.",
            "Reset the card when it is free, and run verify.yml at the level full. If the count grows, have it replaced.",
        ),
        "driver_errors": (
            WARNING,
            "The driver has logged a fault of a card or of its firmware.",
            "Reset the card when it is free. If this comes back, update the driver or ask the vendor.",
        ),
        "device_throttled": (
            WARNING,
            "A card has slowed itself down, for heat or for lack of power.",
            "Check its fans, airflow or coolant, and the node's power supplies and cables.",
        ),
        "device_hot": (WARNING, "A card is at or above its temperature limit.", "Check its fans, airflow or coolant, and its heat sink."),
        "power_capped": (
            WARNING,
            "A card has a lower power limit than others like it.",
            "Set the limit back, or add power_capped to pytorch_ignore_checks.",
        ),
        "link_degraded": (
            WARNING,
            "A card's PCIe link, NVLinks or XGMI links are narrower than its peers', or have errors.",
            "Reseat the card and its riser or bridge. If its slot is meant to be narrower, add link_degraded to pytorch_ignore_checks.",
        ),
        "network_degraded": (
            WARNING,
            "An InfiniBand or RoCE port is down, slow or unsteady.",
            "Check its cable, its switch port and the subnet manager. After a repair, perfquery -R resets its counters.",
        ),
        "gpudirect_missing": (
            WARNING,
            "The GPUs cannot reach the network adapters directly, which slows jobs across nodes.",
            "Run modprobe nvidia_peermem, and at every boot, or change to NVIDIA's open kernel modules.",
        ),
    },
    "Draining and metrics": {
        "drain_failed": (
            WARNING,
            "Slurm or Kubernetes could not be asked or told about a node.",
            "Check that root can run scontrol and sinfo there, or that its kubelet reaches the API server.",
        ),
        "label_failed": (
            WARNING,
            "A node's label in Kubernetes could not be set or removed.",
            "Check that its kubelet reaches the API server, and may set the key in pytorch_node_label.",
        ),
        "drain_limited": (
            WARNING,
            "A sick node was not drained, because as many as are allowed are drained already.",
            "Look for a cause that they share. Drain this one by hand, or raise pytorch_drain_limit.",
        ),
        "metrics_failed": (WARNING, "A node's metrics could not be written.", "Check pytorch_metrics_dir, and the free space there."),
    },
    "Container engine": {
        "engine_missing": (
            ERROR,
            "No container engine is installed.",
            "Install nerdctl with containerd, podman, Docker or Apptainer. If Apptainer is off PATH, set pytorch_apptainer_program.",
        ),
        "engine_stopped": (ERROR, "The engine is installed but does not answer.", "Start the engine's service."),
        "engine_too_old": (
            ERROR,
            "The engine lacks flags that are needed.",
            "Upgrade to nerdctl 1.7, podman 4.1 or Docker 20.10, or later.",
        ),
        "engine_failed": (
            ERROR,
            "The engine refused a command, for a reason that is not known.",
            "The message has the engine's own words; its service's journal may have more.",
        ),
        "toolkit_missing": (
            ERROR,
            "The NVIDIA Container Toolkit was not found, or does not find the driver's libraries.",
            "Install nvidia-container-toolkit, or set pytorch_install_nvidia_toolkit=true.",
        ),
        "cdi_missing": (
            ERROR,
            "The engine needs a CDI spec for the GPUs and has none that it can use.",
            "Run nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml, or set pytorch_install_nvidia_toolkit=true.",
        ),
        "cdi_stale": (
            ERROR,
            "The CDI spec names files or devices that are gone.",
            "Generate the spec again with nvidia-ctk cdi generate, or set pytorch_install_nvidia_toolkit=true.",
        ),
        "toolkit_failed": (
            ERROR,
            "NVIDIA's hook or runtime could not give the container its cards.",
            "Run nvidia-smi and nvidia-container-cli -k -d /dev/tty info on the node. Upgrade nvidia-container-toolkit if only that fails.",
        ),
        "driver_in_container": (
            ERROR,
            "The GPU Operator runs NVIDIA's driver in a container, where this engine cannot find its libraries.",
            "Use podman, or nerdctl 2.3 or later, with pytorch_install_nvidia_toolkit=true. Or install the driver on the node.",
        ),
        "kernel_limit": (
            ERROR,
            "A container met a limit of the kernel or of systemd, such as on keyrings, tasks or open files.",
            "Raise the limit that the remedy in the report names.",
        ),
        "image_unprotected": (WARNING, "kubelet may garbage-collect the image.", "Put containerd's ctr on root's PATH and run again."),
    },
    "Image against node": {
        "no_image": (ERROR, "The catalog has no image for this node.", "Name an image in pytorch_images."),
        "wrong_platform": (ERROR, "The image is not built for the node's CPU.", "Name an image for this architecture in pytorch_images."),
        "driver_too_old": (
            ERROR,
            "The image's CUDA needs a newer driver.",
            "Upgrade the driver, or add an image with an older CUDA to pytorch_images.",
        ),
        "arch_unsupported": (
            ERROR,
            "The image has no code for this GPU, which is too old or too new for it.",
            "Add an image built for this GPU to pytorch_images.",
        ),
        "gaudi_version_mismatch": (
            ERROR,
            "A Gaudi image and the driver are from different releases.",
            "Use the image of the driver's release, or change the driver.",
        ),
        "forward_compatibility": (
            WARNING,
            "The image runs only through CUDA forward compatibility or PTX compilation.",
            "Upgrade the driver or the image when you can.",
        ),
        "driver_unsupported": (
            WARNING,
            "AMD does not support the image's ROCm on this driver.",
            "Change the driver, or name an image for a supported ROCm in pytorch_images.",
        ),
        "compatibility_unknown": (
            WARNING,
            "The image or the node does not say enough to judge the fit beforehand.",
            "Nothing, if verification passes. A versioned tag usually says more.",
        ),
        "disk_full": (
            ERROR,
            "There are too few free bytes or inodes for the image.",
            "Run prune.yml, free space there, or move the store to a larger file system.",
        ),
        "disk_pressure": (ERROR, "The image would push the disk past kubelet's eviction threshold.", "Free space on the engine's store."),
        "store_unsupported": (
            ERROR,
            "The engine's store is on a file system that cannot hold an image's layers, such as NFS.",
            "Move the store to a local file system, such as ext4 or XFS.",
        ),
        "store_in_ram": (ERROR, "The engine's store is in RAM.", "Move the store to a disk, or add store_in_ram to pytorch_ignore_checks."),
    },
    "Registries": {
        "image_not_found": (
            ERROR,
            "The registry has no such image.",
            "Check the name and tag in pytorch_images, and the address in pytorch_upstreams.",
        ),
        "repository_missing": (
            ERROR,
            "The cluster's registry takes an image only into a repository or project that exists already.",
            "Create the repository or project that the message names in that registry, and run again.",
        ),
        "upload_too_large": (
            ERROR,
            "The registry, or a front end before it, refuses a request as large as a layer.",
            "Raise the front end's limit on a request's size. In nginx, set client_max_body_size 0.",
        ),
        "image_unsupported": (
            ERROR,
            "The name leads to something other than a Linux container image.",
            "Name a Docker schema 2 or OCI image.",
        ),
        "registry_unreachable": (
            ERROR,
            "A registry does not answer.",
            "Check that the registry runs, and that no route or firewall keeps this host from its address and port.",
        ),
        "registry_failed": (
            ERROR,
            "Torchyard's registry could not be set up or started.",
            "See journalctl -u 'torchyard-registry*' on the registry host.",
        ),
        "registry_error": (
            ERROR,
            "A registry answered with an error of its own.",
            "Look at the registry's log and free space, then run again.",
        ),
        "registry_denied": (
            ERROR,
            "A registry refused access, as some also do for an image that does not exist.",
            "Check the image's name, and the username and password for this registry.",
        ),
        "port_closed": (
            WARNING,
            "firewalld on the registry's host has the port closed from which nodes pull.",
            "Run the firewall-cmd line in the report, or set pytorch_registry_open_firewall=true.",
        ),
        "token_expired": (
            ERROR,
            "The registry's token ran out during a long upload.",
            "Run again, which skips finished layers, or lengthen the token's life on the registry.",
        ),
        "rate_limited": (
            ERROR,
            "A registry limits requests, or an upstream's pull quota is spent.",
            "Wait for the quota to renew (up to six hours on Docker Hub), or give credentials in pytorch_upstreams.",
        ),
        "registry_untrusted": (
            ERROR,
            "A registry's certificate was not accepted.",
            "Give its CA as ca_file, and check its name and this host's clock. nerdctl ignores containerd's CRI settings for TLS.",
        ),
        "registry_plain_http": (
            ERROR,
            "A registry speaks plain HTTP.",
            "If that is meant, start its address with http://. Docker also needs it in insecure-registries.",
        ),
        "proxy_failed": (
            ERROR,
            "A proxy cannot be reached, or refuses the request.",
            "Check the proxy settings. The fault is not in the registry's TLS, whatever the engine suggests.",
        ),
        "pulled_through_proxy": (
            WARNING,
            "The engine's daemon fetched an image from the cluster's registry by way of its proxy.",
            "Add the registry's host to the daemon's NO_PROXY, and restart the daemon.",
        ),
        "replica_failed": (
            WARNING,
            "A replica of the registry could not be filled, or failed a node. The nodes used another, or the first registry.",
            "Mend what the message names. Every run starts and fills the replicas again.",
        ),
        "blob_corrupt": (
            ERROR,
            "A layer does not match its digest.",
            "Run again: Torchyard's own registry is then read through and repaired. Any other needs its owner.",
        ),
        "skopeo_missing": (
            ERROR,
            "skopeo is not installed on the host that must read a registry.",
            "Install the skopeo package there, or run the module image_mirror, which installs it.",
        ),
        "copy_failed": (ERROR, "skopeo failed, for a reason that is not known.", "The message has skopeo's own words."),
        "timed_out": (
            ERROR,
            "A transfer or an engine command did not finish in time.",
            "Check the network and the disk. For a slow transfer, raise pytorch_transfer_timeout.",
        ),
    },
    "The hub and builds": {
        "hub_unshared": (
            ERROR,
            "A node does not see what was built in the hub.",
            "Set pytorch_hub to a folder that the builder and all nodes mount at the same path.",
        ),
        "hub_untrusted": (
            ERROR,
            "Others than root can write the hub, or a folder above it, so root neither builds there nor runs what it holds.",
            "Leave that path to root alone, with chown and chmod, or set ansible_become_user for the builder to the hub's owner.",
        ),
        "build_failed": (
            ERROR,
            "An image or environment could not be built. What researchers use now is unchanged.",
            "The message has the words of the solver or of Apptainer. Correct the versions, packages or definition.",
        ),
        "slurm_failed": (ERROR, "Slurm would not run the probe.", "Check Slurm on the node, and pytorch_slurm_args."),
    },
    "Verification": {
        "not_visited": (WARNING, "The node is in the inventory, but no run has included it.", "Run pytorch.yml on this node."),
        "not_deployed": (ERROR, "The node has no active image.", "Run pytorch.yml on this node."),
        "launcher_broken": (ERROR, "pytorch-run is missing, or does not start the node's image.", "Run pytorch.yml on this node."),
        "launcher_outdated": (
            ERROR,
            "The node's state has an earlier format, and moves to today's only together with pytorch-run.",
            "Run pytorch.yml on this node.",
        ),
        "user_denied": (
            ERROR,
            "The user whom the test is for may not use the node's engine or read the hub, so pytorch-run fails for them.",
            "Let the user run pytorch-run with sudo, use Apptainer, or change pytorch_verify_user.",
        ),
        "settings_break_image": (
            ERROR,
            "The image works, but not with the site's folders or flags.",
            "Correct the setting that the message names. A bind must not hide a folder of the image, such as /opt or /usr.",
        ),
        "probe_failed": (ERROR, "The probe did not finish, for a reason that is not known.", "The message has the container's last words."),
        "torch_broken": (
            ERROR,
            "The image has no python3 that can import torch, a library in it does not load, or this node's copy of it is damaged.",
            "If the image works on other nodes, run pytorch.yml, which pulls it again. If not, name another in pytorch_images.",
        ),
        "wrong_build": (
            ERROR,
            "The image's PyTorch is not built for this accelerator.",
            "Name an image for this vendor in pytorch_images.",
        ),
        "device_not_visible": (
            ERROR,
            "PyTorch in the container does not see the device.",
            "Check the driver on the node, and the vendor's container toolkit.",
        ),
        "device_not_passed": (
            ERROR,
            "A device file exists on the node but not in the container.",
            "Check the engine's configuration for a default runtime or policy that drops devices.",
        ),
        "device_permission": (
            ERROR,
            "The container's user may not open the device.",
            "Check the group and mode of the device files, then run again to pick them up.",
        ),
        "device_acquire_failed": (
            ERROR,
            "A Gaudi card could not be acquired.",
            "It may be in use, missing from the container, or on another release than the image. Check all three with hl-smi.",
        ),
        "device_unavailable": (
            ERROR,
            "The driver sees the device, but lets no new program use it.",
            "In nvidia-smi -q, look for a compute mode other than Default, a program or an MPS server that holds the card, a vGPU "
            "without its licence, and a reset that is due.",
        ),
        "wrong_device": (
            ERROR,
            "The probe ran on another device than the one planned.",
            "Check the image for variables that select devices.",
        ),
        "wrong_result": (
            ERROR,
            "The device computed a wrong number.",
            "Run the vendor's diagnostics, and have it repaired or replaced. pytorch-run withholds it until it passes the same test.",
        ),
        "device_hung": (
            ERROR,
            "The test of a device did not finish in time. With evidence against the card, the category is hardware.",
            "If the node or its storage is merely slow, raise pytorch_verify_timeout. Otherwise look in dmesg, and try another image.",
        ),
        "device_crashed": (
            ERROR,
            "The process that tested the device died, or its kernel did. With evidence against the card, the category is hardware.",
            "Look in dmesg for the driver's errors. To see what is at fault, try this image on a like node, and another image here.",
        ),
        "device_fault": (
            ERROR,
            "The driver reported a fault of the card itself while it computed, such as an uncorrectable ECC error.",
            "Take the device out of service, look in dmesg, and reset it. If this comes back, have it replaced.",
        ),
        "out_of_memory": (
            ERROR,
            "The probe ran out of memory, on the device or on the node.",
            "End what else holds memory there, and raise any limit on it in Slurm or in pytorch_engine_args.",
        ),
        "shm_full": (
            ERROR,
            "A container ran out of shared memory.",
            "Raise pytorch_shm_size. Apptainer, environments and --ipc=host use the node's own /dev/shm, so free space there.",
        ),
        "device_busy": (WARNING, "The device is in use or allocated, so it was not tested.", "Run verify.yml when it is free."),
        "usage_unknown": (
            ERROR,
            "The vendor's tool or Slurm could not say who has a device, so it was not tested.",
            "Mend the tool that the message names, so that it answers root on this node, and run verify.yml.",
        ),
        "nothing_tested": (
            ERROR,
            "The run was to test, and every device was busy.",
            "Run again when a device is free, or let Slurm find a time with pytorch_verify_through=slurm.",
        ),
        "device_withheld": (
            ERROR,
            "pytorch-run does not hand out a device that has an open error of the hardware.",
            "Tell the admin, and use another device or node.",
        ),
        "torch_outdated": (
            WARNING,
            "The image's PyTorch is older than 2.10.0, so torch.load can run code from a file even with weights_only.",
            "Take a newer one with pytorch_update, pytorch_images or pytorch_env_torch, or add torch_outdated to pytorch_ignore_checks.",
        ),
        "compile_broken": (
            WARNING,
            "torch.compile fails in this image on this node. Code that does not compile is not affected.",
            "Name an image that has a C++ compiler, and a Triton that knows the card, or add compile_broken to pytorch_ignore_checks.",
        ),
        "drift": (WARNING, "What the node runs is not what the lock file and its hardware call for.", "Run pytorch.yml on this node."),
        "allreduce_failed": (
            ERROR,
            "Devices that work alone could not work together, or a copy between two cards did not end.",
            "Check the links between them, and pytorch_shm_size. NCCL_DEBUG=INFO, through pytorch_engine_args, shows more.",
        ),
        "rank_missing": (
            ERROR,
            "A node did not join the all-reduce across nodes.",
            "Check the route and firewall between the nodes, or set pytorch_network_address.",
        ),
        "allreduce_untested": (
            WARNING,
            "An all-reduce could not be tried on this node.",
            "Repair the other nodes, or run with more of them.",
        ),
        "rdma_unused": (
            WARNING,
            "A node has active RDMA ports, but its all-reduce across nodes went over TCP.",
            "Check that the image has the adapters' libraries, and run with NCCL_DEBUG=INFO to see why it passed them over.",
        ),
    },
    "Speed and likeness": {
        "slow_against_peers": (
            WARNING,
            "A device is slower than others of its kind, twice in a row.",
            "Check its temperature, power limit and clocks, and what else runs on the node.",
        ),
        "slow_against_history": (
            WARNING,
            "A device is slower than it used to be, twice in a row.",
            "Check cooling and power limits. If the change is meant, delete the node's file under nodes/ in the state folder.",
        ),
        "slow_against_datasheet": (
            WARNING,
            "A device is far below what its model can reach, twice in a row.",
            "Check power limits, clocks and cooling, across the fleet if many are named.",
        ),
        "slow_under_load": (
            WARNING,
            "A device lost much of its speed during the burn-in.",
            "Check its cooling and the node's power supplies. Its burn_in in report.json has the driver's reasons.",
        ),
        "slow_link": (
            WARNING,
            "Copies between two cards of a node are slow, or a node's all-reduce is slow with partners that are fast with others.",
            "Check its network adapters, cables and switch ports.",
        ),
        "odd_driver": (
            WARNING,
            "A node's driver differs from that of most nodes like it.",
            "Align the driver, or add odd_driver to pytorch_ignore_checks.",
        ),
        "odd_card_count": (
            WARNING,
            "A node's number of cards differs from that of most nodes like it.",
            "Look for a card that left the PCI bus, or add odd_card_count to pytorch_ignore_checks.",
        ),
    },
}

# What the cards' health gives, each time that it is read.
OF_HEALTH = (*TOPICS["Health"], "device_lost", "tool_timeout")
# The warnings that pytorch_ignore_checks drops altogether.
IGNORABLE = (
    *(code for code, (severity, _meaning, _remedy) in TOPICS["Health"].items() if severity == WARNING),
    "accelerator_unused", "driver_unsupported", "rdma_unused", "odd_driver", "odd_card_count", "torch_outdated",
    "compile_broken",
)  # fmt: skip
# The codes that blame a node's cards or their driver, and those that blame the image. Any other blames the setup.
# A failure that software causes as well is not among the first: _health/blame.py moves it there, given evidence.
OF_HARDWARE = (
    "no_driver", "accelerator_gone", "device_missing", "device_unbound", "device_lost", "driver_mismatch", "fabric_not_ready",
    "tool_timeout", "tool_failed", "device_node_missing", "wrong_result",
    "slow_against_peers", "slow_against_history", "slow_against_datasheet", "odd_card_count", "slow_under_load",
    "slow_link", "memory_failed", "reset_needed", "ecc_errors", "driver_errors", "device_throttled", "device_hot", "power_capped",
    "link_degraded", "network_degraded", "device_fault",
)  # fmt: skip
OF_IMAGE = (
    "rollout_held", "no_image", "wrong_platform", "driver_too_old", "arch_unsupported", "gaudi_version_mismatch",
    "forward_compatibility", "compatibility_unknown", "image_not_found", "image_unsupported", "blob_corrupt", "build_failed",
    "torch_broken", "wrong_build", "wrong_device", "driver_unsupported", "torch_outdated", "compile_broken",
)  # fmt: skip
