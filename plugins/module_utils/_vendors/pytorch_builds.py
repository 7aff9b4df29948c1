"""What PyTorch's own wheels are built for, release by release. Its images hold the same wheels."""

from __future__ import annotations

from typing import NamedTuple

from .._system.numbers import version_of

Version = tuple[int, ...]


class Wheels(NamedTuple):
    oldest_python: Version
    newest_python: Version
    cuda_on_pypi: Version  # PyPI has one build of a release, and does not name it


# Sources: the compatibility matrix in PyTorch's RELEASE.md; tools/scripts/generate_binary_build_matrix.py on the release
# branches of pytorch/test-infra; pytorch/pytorch#172663 for PyPI's move to CUDA 13.
RELEASES: dict[Version, Wheels] = {
    (2, 0): Wheels((3, 8), (3, 11), (11, 7)),
    (2, 1): Wheels((3, 8), (3, 11), (12, 1)),
    (2, 2): Wheels((3, 8), (3, 12), (12, 1)),
    (2, 3): Wheels((3, 8), (3, 12), (12, 1)),
    (2, 4): Wheels((3, 8), (3, 12), (12, 1)),
    (2, 5): Wheels((3, 9), (3, 13), (12, 4)),
    (2, 6): Wheels((3, 9), (3, 13), (12, 4)),
    (2, 7): Wheels((3, 9), (3, 13), (12, 6)),
    (2, 8): Wheels((3, 9), (3, 13), (12, 8)),
    (2, 9): Wheels((3, 10), (3, 14), (12, 8)),
    (2, 10): Wheels((3, 10), (3, 14), (12, 8)),
    (2, 11): Wheels((3, 10), (3, 14), (13, 0)),
    (2, 12): Wheels((3, 10), (3, 14), (13, 0)),
    (2, 13): Wheels((3, 10), (3, 14), (13, 0)),
    (2, 14): Wheels((3, 10), (3, 15), (13, 0)),
}
# The builds for later CUDA versions leave out cards that CUDA 12 itself still serves: all before Turing, but for
# Volta in these releases. Sources: the CUDA support matrix in RELEASE.md; pytorch/pytorch#175253 and #182250.
LAST_CUDA_FOR_OLD_CARDS = (12, 6)
RELEASES_WITH_VOLTA = ((2, 8), (2, 9), (2, 10))
VOLTA, TURING = (7, 0), (7, 5)


def wheels_of(torch: str) -> Wheels | None:
    """Return what the wheels of a version such as 2.13.0 are built for, if that is known."""
    return RELEASES.get(version_of(torch)[:2])


def python_range(torch: str) -> tuple[Version, Version | None]:
    """Return the oldest Python for a version's wheels, and the newest if that is known.

    A release after our table needs at least what the last one in it does.
    """
    wheels = wheels_of(torch)
    if wheels:
        return wheels.oldest_python, wheels.newest_python
    last = max(RELEASES)
    return RELEASES[last].oldest_python if version_of(torch) > last else (3,), None


def oldest_gpu(torch: str, cuda: Version) -> Version:
    """Return the oldest compute capability in a build of PyTorch's own. Empty if it goes as far back as its CUDA.

    An unknown release is taken to have Volta, so that nothing is refused on a guess.
    """
    if cuda <= LAST_CUDA_FOR_OLD_CARDS:
        return ()
    release = version_of(torch)[:2]
    return VOLTA if not release or release in RELEASES_WITH_VOLTA else TURING
