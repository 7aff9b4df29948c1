"""Fetches and builds what the tests need. That must come first, since the lab has no route out. All of it is cached."""

from lab import cluster, controller_wheels, cuda_nodes, images, module_systems, monitoring, nvidia_tools, repositories, systems, tools

WITH_OTHER_SYSTEMS = ("engines", "systems", "kubernetes", "registry")
WITH_CUDA_PACKAGES = ("air-gap", "environments")


def for_every_test():
    cluster.build()
    images.python_layer()
    tools.torch_environment()
    tools.oldest_torch()
    tools.oldest_ansible()
    tools.newest_ansible()
    tools.old_skopeo()
    tools.current_skopeo()
    tools.current_distribution()
    for package in tools.PROGRAMS:
        tools.from_conda(package)
    module_systems.build()
    nvidia_tools.build()
    monitoring.node_exporter()
    monitoring.promtool()
    repositories.conda_channel()
    repositories.small_wheels()
    repositories.project_wheels()
    controller_wheels.ansible_core()


def for_area(name):
    if name == "cuda":  # 11 GB, and nothing of the lab
        cuda_nodes.build()
        return
    for_every_test()
    if name in WITH_OTHER_SYSTEMS:
        systems.build()
    if name in WITH_CUDA_PACKAGES:  # 6 GB
        repositories.conda_channel(with_cuda_files=True)
        repositories.torch_wheels()


if __name__ == "__main__":
    for_every_test()
