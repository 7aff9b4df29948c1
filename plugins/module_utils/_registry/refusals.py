"""Reads what other people's registries mean by a refusal, from the words that skopeo passes on. All pure.

Sources: Harbor 2.15 (server/middleware/v2auth and repoproxy) and Quay 3.18 (endpoints/v2).
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from .._system.registry_errors import NESTING_REMEDY, PUSHING
from .._types import Problem

# Quay says this of a repository that does not exist, even to an account that may create it, and of one that is hidden.
ABSENT_OR_HIDDEN = r"access to the requested resource is not authorized"
# Harbor says this with 401.
NO_PROJECT = r"unauthorized: project \S+ not found"
# Quay's token service says the first with 400, of which skopeo shows only the status: 1.4 does not even say that it asked
# for a token. So that counts only after a nested name.
NO_NESTING = r"Nested repositories are not supported|(/[^/\s]+){3}: (.*bear(er)? token: .*\b400\b|400 Bad Request$)"
CACHE_REMEDY = (
    "A proxy cache cannot be pytorch_registry. Give it as its upstream's address in pytorch_upstreams, "
    "as in {docker.io: {address: cache.example.org/hub}}."
)
# (pattern, code, remedy) for the refusals of a push that no copy can get past.
FINAL = (
    (NO_PROJECT, "repository_missing", "Create that project in Harbor, or correct the path in the registry's address."),
    (NO_NESTING, "registry_denied", NESTING_REMEDY),
    (r"can not push artifact to a proxy project", "bad_setting", CACHE_REMEDY),
    (
        r"unauthorized to access repository",
        "registry_denied",
        "Give the username and password of an account with that right in the Harbor project: pull, and push unless push is false.",
    ),
)
EARLIER = ". Before that: "


def after(problem: Problem, earlier: Iterable[Problem]) -> Problem:
    """Add to a problem's message what other registries said before it, since the cause may lie there."""
    return {**problem, "message": EARLIER.join(each["message"] for each in (problem, *earlier))}


def _says(problem: Problem, *patterns: str) -> bool:
    own_words = problem["message"].partition(EARLIER)[0]
    return any(re.search(pattern, own_words, re.IGNORECASE) for pattern in patterns)


def means_absent(problem: Problem) -> bool:
    """Say whether this is how some registry answers for an image that it lacks. A rejected login never is."""
    return problem["code"] == "image_not_found" or _says(problem, ABSENT_OR_HIDDEN, NO_PROJECT, NO_NESTING)


def is_of_a_push(problem: Problem) -> bool:
    """Say whether a copy failed at the registry that it writes to, and not at the one that it reads."""
    return _says(problem, PUSHING)


def is_refusal(problem: Problem) -> bool:
    """Say whether the registry answered, and would not tell or take an image."""
    return problem["code"] == "registry_denied" or _says(problem, *(pattern for pattern, _code, _remedy in FINAL))


def final_refusal(problem: Problem) -> Problem | None:
    """Return the problem with the remedy for its cause, if it shows that the registry cannot take the image."""
    for pattern, code, remedy in FINAL:
        if _says(problem, pattern):
            return {**problem, "code": code, "remedy": remedy}
    return None
