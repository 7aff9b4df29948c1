"""Whether a CUDA image can run on a driver and its GPUs."""

from __future__ import annotations

import operator
import re

from .._problems import problem
from .._system.numbers import dotted, version_of
from .._types import Card, ImageTraits, Problem
from . import pytorch_builds
from .pytorch_builds import Version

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

# The older driver branches on which a CUDA major version's compatibility libraries run. NGC's images carry those, and
# do not say so. Source: NVIDIA_REQUIRE_CUDA of the images nvidia/cuda 12.3 and 13.1.
BRIDGED_BRANCHES = {12: (470,), 13: (535, 550, 570, 575)}

# The CUDA versions that any PyTorch 2 is built for. Source: its binary build matrix. They are not narrowed by release:
# its index has builds that the matrix lacks, such as 2.13.0+cu129, and asking for one that is absent downloads nothing.
BUILDS: tuple[Version, ...] = ((13, 2), (13, 0), (12, 9), (12, 8), (12, 6), (12, 4), (12, 1), (11, 8))
# The ways of writing a CUDA version, as patterns of its major and minor part, in the order in which they are tried.
SPELLINGS = (
    r"([0-9]{1,2})\.([0-9]{1,2})(?![0-9])",  # 11.8, 12.3.2.001
    r"(1[0-9])[-_]([0-9])(?![0-9])",  # 11-8, as in the names of packages
    r"(1[0-9])([0-9]{2})0(?![0-9])",  # 11080, as in cuda.h
    r"(1[0-9]|[7-9])([0-9])[0-9]?(?![0-9])",  # 118 and 92, as in the names of wheels; 1241
    r"(1[0-9]|[7-9])()(?![0-9])",  # 12
)
_COMPARE = {">=": operator.ge, "<=": operator.le, "!=": operator.ne, "=": operator.eq, ">": operator.gt, "<": operator.lt}


def cuda_version(text: str) -> Version:
    """Read a CUDA version as Dockerfiles and tags spell it, such as 11.8.0, cu118 or 11-8. Empty if it is none."""
    number = re.sub(r"^(cuda|cu|v)[-_ ]?", "", text.strip(" \"'").lower())
    for spelling in SPELLINGS:
        found = re.match(spelling, number)
        if found:
            return tuple(int(part) for part in found.groups() if part)
    return ()


def image_cuda(image: ImageTraits) -> Version:
    """Return an image's CUDA version, from its environment or else its tag. Empty if unknown; it may lack the minor part.

    NVIDIA_REQUIRE_CUDA is no guide to this: NGC's CUDA 13 images say cuda>=9.0.
    """
    in_tag = re.findall(r"(?:cuda[-_]?|(?<![a-z])cu)([0-9][-_.0-9]*)", image["name"].rpartition("/")[2].lower())
    versions = [cuda_version(text) for text in (image["env"].get("CUDA_VERSION", ""), *in_tag)]
    return next((version for version in versions if version), ())


def driver_cuda(driver: Version) -> Version:
    """Return the CUDA version that a driver shipped with."""
    return max((cuda for cuda, branch in NATIVE_DRIVER.items() if branch <= driver[0]), default=(10, 2))


def _is_met(condition: str, versions: dict[str, Version], brand: str | None) -> bool:
    """Test one condition, such as driver>=470. One that we cannot read, or lack the facts for, counts as met."""
    found = re.fullmatch(r"([a-z]+)(>=|<=|!=|=|>|<)(.+)", condition)
    if not found:
        return True
    subject, comparison, value = found.groups()
    if subject == "brand":
        # An unknown brand is taken for the one that is named.
        same = (brand or value).lower().replace(" ", "") == value
        return same if comparison == "=" else not same
    actual = versions.get(subject)
    if not actual:
        return True
    wanted = version_of(value)
    return bool(_COMPARE[comparison](actual[: len(wanted)], wanted))


def met_alternatives(requirement: str, driver: Version, card: Card) -> list[str]:
    """Return the alternatives in NVIDIA_REQUIRE_CUDA that this card meets. A space means or, and a comma and."""
    versions = {
        "cuda": version_of(card.get("cuda_version")) or driver_cuda(driver),
        "driver": driver,
        "arch": version_of(card["arch"]),
    }
    return [
        alternative
        for alternative in requirement.split()
        if all(_is_met(condition, versions, card.get("brand")) for condition in alternative.split(","))
    ]


def is_for_data_centres(card: Card) -> bool:
    """Recent data-centre cards have the brand NVIDIA, and workstation cards NVIDIA RTX or Quadro."""
    return card.get("brand") in (None, "Tesla", "NVIDIA") and not re.search("GeForce|RTX|Quadro|TITAN", card["model"])


def _is_bridged_by_ngc(cards: list[Card], driver: Version, image: ImageTraits) -> bool:
    is_ngc = "NVIDIA_PYTORCH_VERSION" in image["env"] or image["name"].startswith("nvcr.io/nvidia/pytorch")
    if not is_ngc or image.get("without_entrypoint"):
        return False
    return driver[0] in BRIDGED_BRANCHES.get(image_cuda(image)[0], ()) and all(map(is_for_data_centres, cards))


def judge_driver(cards: list[Card], driver_version: str | None, image: ImageTraits) -> list[Problem]:
    """Return the problems with running an image on this driver."""
    driver = version_of(driver_version)
    if not driver:
        return [problem("compatibility_unknown", "The driver's version is unknown")]

    requirement = image["env"].get("NVIDIA_REQUIRE_CUDA", "").strip()
    met_by_card = [met_alternatives(requirement, driver, card) for card in cards]
    if requirement and not all(met_by_card):
        message = f"The image requires {requirement.split()[0]}, which driver {driver_version} does not meet"
        return [problem("driver_too_old", message)]

    cuda = image_cuda(image)
    if not cuda:
        return [problem("compatibility_unknown", f"{image['name']} does not state its CUDA version")]
    floor = DRIVER_FLOOR.get(cuda[0])
    if cuda[0] > max(DRIVER_FLOOR):  # A CUDA that is newer than our tables needs a driver that is too.
        newest_known_branch = max(NATIVE_DRIVER.values())
        if driver[0] > newest_known_branch:
            return [problem("compatibility_unknown", f"The driver that CUDA {dotted(cuda)} needs is not known")]
        floor = (newest_known_branch + 1,)
    if floor is None or driver >= floor:
        return []

    needs = f"CUDA {dotted(cuda)} needs driver {dotted(floor)} or later, and this node has {driver_version}"
    # An image that carries cuda-compat lists the older driver branches, and the brands, that it serves.
    served = [any("driver" in alternative for alternative in met) for met in met_by_card]
    if served and (all(served) or _is_bridged_by_ngc(cards, driver, image)):
        return [problem("forward_compatibility", f"{needs}; the image offers forward compatibility for that branch")]
    return [problem("driver_too_old", needs)]


def _judge_arch_list(subject: str, capability: Version, arch_list: str) -> list[Problem]:
    """Judge by TORCH_CUDA_ARCH_LIST. Compiled code serves later GPUs of its own major version, and PTX all later."""
    entries = re.findall(r"([0-9]+\.[0-9])[af]?(\+PTX)?", arch_list)
    targets = [version_of(number) for number, _ptx in entries]
    ptx_targets = [version_of(number) for number, ptx in entries if ptx]
    if not targets or any(target[0] == capability[0] and target <= capability for target in targets):
        return []
    if any(target <= capability for target in ptx_targets):
        return [problem("forward_compatibility", f"{subject} runs this image only by compiling its PTX ({arch_list})")]
    age = "old" if capability < min(targets) else "new"
    return [problem("arch_unsupported", f"{subject} is too {age} for this build, which covers {arch_list}")]


def _oldest_gpu_of_pytorchs_own(image: ImageTraits) -> Version:
    """Return the oldest card of one of PyTorch's own images, which do not list theirs. Empty for any other image.

    Only the name tells: an image that was made from one has its variables, but may have another torch.
    """
    own = re.search(r"(?:^|/)pytorch/pytorch(?:-nightly|-test)?(?::([0-9]+\.[0-9]+)?|@|$)", image["name"])
    if not own or image["env"].get("TORCH_CUDA_ARCH_LIST"):
        return ()
    return pytorch_builds.oldest_gpu(image["env"].get("PYTORCH_VERSION") or own[1] or "", image_cuda(image))


def judge_gpu(card: Card, image: ImageTraits) -> list[Problem]:
    """Return the problems with running an image on this card's generation."""
    capability = version_of(card["arch"])
    if not capability:
        return [problem("compatibility_unknown", f"The compute capability of {card['model']} is unknown")]
    subject = f"{card['model']} (compute capability {card['arch']})"
    cuda = image_cuda(image)
    if cuda:
        oldest_gpu = OLDEST_GPU.get(min(cuda[0], max(OLDEST_GPU)), ())
        if capability < oldest_gpu:
            return [problem("arch_unsupported", f"{subject} is too old for CUDA {dotted(cuda)}")]
        if capability < _oldest_gpu_of_pytorchs_own(image):
            last = dotted(pytorch_builds.LAST_CUDA_FOR_OLD_CARDS)
            message = f"{subject} is too old for PyTorch's own build for CUDA {dotted(cuda)}; it needs one for {last} or earlier"
            return [problem("arch_unsupported", message)]
        first_cuda = FIRST_CUDA.get(capability[0], ())
        # PTX does not help here: cuBLAS and cuDNN of that age have no kernels for the GPU.
        if cuda < first_cuda[: len(cuda)]:
            message = f"{subject} is too new for CUDA {dotted(cuda)}; it needs {dotted(first_cuda)}"
            return [problem("arch_unsupported", message)]
    return _judge_arch_list(subject, capability, image["env"].get("TORCH_CUDA_ARCH_LIST", ""))
