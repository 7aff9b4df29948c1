"""Whether a CUDA image can run on a driver and its GPUs."""

from __future__ import annotations

import operator
import re

from .._problems import problem
from .._system.numbers import Record, dotted, version_of

Version = tuple[int, ...]

# The driver branch that each CUDA version shipped with. Source: NVIDIA's driver and container release notes.
NATIVE_DRIVER: dict[Version, int] = {
    (11, 0): 450, (11, 4): 470, (11, 7): 515, (11, 8): 520, (12, 0): 525, (12, 1): 530, (12, 2): 535, (12, 3): 545, (12, 4): 550,
    (12, 5): 555, (12, 6): 560, (12, 8): 570, (12, 9): 575, (13, 0): 580, (13, 1): 590, (13, 2): 595, (13, 3): 610,
}  # fmt: skip
# The oldest driver for any CUDA of a major version. Source: NVIDIA's CUDA Compatibility guide.
DRIVER_FLOOR: dict[int, Version] = {11: (450, 80, 2), 12: (525,), 13: (580,)}
# The first CUDA for a GPU generation, by major compute capability, and the oldest GPU of a CUDA major.
# Source: the CUDA toolkit's release notes.
FIRST_CUDA: dict[int, Version] = {8: (11, 0), 9: (11, 8), 10: (12, 8), 11: (13, 0), 12: (12, 8)}
OLDEST_GPU: dict[int, Version] = {11: (3, 5), 12: (5, 0), 13: (7, 5)}

# The CUDA versions that PyTorch 2 is built for. Source: its binary build matrix.
BUILDS: tuple[Version, ...] = ((13, 2), (13, 0), (12, 9), (12, 8), (12, 6), (12, 4), (12, 1), (11, 8))
LAST_WHEELS_BEFORE_TURING = (12, 6)
_COMPARE = {">=": operator.ge, "<=": operator.le, "!=": operator.ne, "=": operator.eq, ">": operator.gt, "<": operator.lt}


def image_cuda(image: Record) -> Version:
    """NVIDIA_REQUIRE_CUDA is no guide to this: NGC's CUDA 13 images say cuda>=9.0."""
    in_tag = re.search(r"cuda-?([0-9]+\.[0-9]+)", image["name"].rpartition("/")[2])
    return version_of(image["env"].get("CUDA_VERSION") or (in_tag[1] if in_tag else None))[:2]


def driver_cuda(driver: Version) -> Version:
    return max((cuda for cuda, branch in NATIVE_DRIVER.items() if branch <= driver[0]), default=(10, 2))


def met_alternatives(requirement: str, driver: Version, card: Record) -> list[str]:
    """The parts of NVIDIA_REQUIRE_CUDA that hold. A space means or, and a comma and."""
    known = {"cuda": version_of(card.get("cuda_version")) or driver_cuda(driver), "driver": driver, "arch": version_of(card["arch"])}

    def holds(condition: str) -> bool:
        found = re.fullmatch(r"([a-z]+)(>=|<=|!=|=|>|<)(.+)", condition)
        if found and found[1] == "brand":
            brand = (card.get("brand") or found[3]).lower().replace(" ", "")
            return (brand == found[3]) == (found[2] == "=")
        if not found or not known.get(found[1]):
            return True
        wanted = version_of(found[3])
        return bool(_COMPARE[found[2]](known[found[1]][: len(wanted)], wanted))

    return [part for part in requirement.split() if all(map(holds, part.split(",")))]


def judge_driver(cards: list[Record], driver_version: str | None, image: Record) -> list[Record]:
    driver, cuda = version_of(driver_version), image_cuda(image)
    if not driver:
        return [problem("compatibility_unknown", "The driver's version is unknown")]
    requirement = image["env"].get("NVIDIA_REQUIRE_CUDA", "").strip()
    met = [met_alternatives(requirement, driver, card) for card in cards]
    if requirement and not all(met):
        return [problem("driver_too_old", f"The image requires {requirement.split()[0]}, which driver {driver_version} does not meet")]
    if not cuda:
        return [problem("compatibility_unknown", f"{image['name']} does not state its CUDA version")]
    floor = DRIVER_FLOOR.get(cuda[0])
    if floor is None and cuda[0] > max(DRIVER_FLOOR):
        if driver[0] > max(NATIVE_DRIVER.values()):
            return [problem("compatibility_unknown", f"The driver that CUDA {dotted(cuda)} needs is not known")]
        floor = (max(NATIVE_DRIVER.values()) + 1,)
    if floor is None or driver >= floor:
        return []
    needs = f"CUDA {dotted(cuda)} needs driver {dotted(floor)} or later, and this node has {driver_version}"
    # An image that carries cuda-compat lists the older driver branches, and the brands, that it serves.
    if met and all(any("driver" in part for part in parts) for parts in met):
        return [problem("forward_compatibility", f"{needs}; the image offers forward compatibility for that branch")]
    return [problem("driver_too_old", needs)]


def judge_gpu(card: Record, image: Record) -> list[Record]:
    gpu, cuda = version_of(card["arch"]), image_cuda(image)
    if not gpu:
        return [problem("compatibility_unknown", f"The compute capability of {card['model']} is unknown")]
    subject = f"{card['model']} (compute capability {card['arch']})"
    if cuda and gpu < OLDEST_GPU.get(min(cuda[0], max(OLDEST_GPU)), ()):
        return [problem("arch_unsupported", f"{subject} is too old for CUDA {dotted(cuda)}")]
    # PTX does not help here: cuBLAS and cuDNN of that age have no kernels for the GPU.
    if cuda and cuda < FIRST_CUDA.get(gpu[0], ()):
        return [problem("arch_unsupported", f"{subject} is too new for CUDA {dotted(cuda)}; it needs {dotted(FIRST_CUDA[gpu[0]])}")]
    listed = image["env"].get("TORCH_CUDA_ARCH_LIST", "")
    built = [(version_of(number), bool(ptx)) for number, ptx in re.findall(r"([0-9]+\.[0-9])[af]?(\+PTX)?", listed)]
    if not built or any(target[0] == gpu[0] and target <= gpu for target, _ptx in built):
        return []
    if any(ptx and target <= gpu for target, ptx in built):
        return [problem("forward_compatibility", f"{subject} runs this image only by compiling its PTX ({listed})")]
    age = "old" if gpu < min(built)[0] else "new"
    return [problem("arch_unsupported", f"{subject} is too {age} for this build, which covers {listed}")]
