"""What the modules share: groups of options, and the way from a piece of work to Ansible's result.

plugins/doc_fragments has the documentation of each group of options.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict, TypeVar

from ansible.module_utils.basic import AnsibleModule

from ._problems import Failure
from ._system import background, exposure, fileio, lease
from ._system.diagnosis import diagnose
from ._system.masking import HIDDEN
from ._types import Problem

T = TypeVar("T")

# make docs writes these two from the known.py of each kind. With an import, every module would carry all engines and vendors.
ENGINES = ("nerdctl", "podman", "docker", "apptainer", "conda", "pip")
VENDORS = ("nvidia", "amd", "gaudi", "cpu")

ENGINE = {
    "engine": {"type": "str", "default": "auto", "choices": ["auto", *ENGINES]},
    "containerd_namespace": {"type": "str"},
    "containerd_address": {"type": "str"},
    "apptainer_program": {"type": "str"},
    "hub": {"type": "str", "default": "/opt/torchyard/hub"},
}
HARDWARE = {
    "vendor": {"type": "str", "default": "auto", "choices": ["auto", *VENDORS]},
    "ignore_devices": {"type": "list", "elements": "str", "default": []},
    "detect_timeout": {"type": "int", "default": 60},
}
LAUNCH = {
    "launch_flags": {"type": "str", "default": "minimal", "choices": ["minimal", "omnia"]},
    "shm_size": {"type": "str", "default": "8g"},
    "engine_args": {"type": "list", "elements": "str", "default": []},
    "apptainer_args": {"type": "list", "elements": "str", "default": []},
    "require_accelerator": {"type": "bool", "default": False},
    "ignore_checks": {"type": "list", "elements": "str", "default": []},
}
# How to reach one registry. The roles give auth, which is base64(user:password), in place of a password:
# Ansible blanks a no_log value wherever it occurs in a result, which a short password such as "pytorch" would ruin.
ENDPOINT = {
    "address": {"type": "str"},
    "ca_cert": {"type": "str"},
    "cert_dir": {"type": "str"},
    "username": {"type": "str"},
    "password": {"type": "str", "no_log": True},
    "auth": {"type": "str", "no_log": True},
}
SOURCES = {
    "upstreams": {
        "type": "list",
        "elements": "dict",
        "default": [],
        "options": {**ENDPOINT, "host": {"type": "str"}, "omnia": {"type": "bool", "default": False}},
    },
    "proxy": {"type": "str", "no_log": True},
    "no_proxy": {"type": "list", "elements": "str", "default": []},
    "retries": {"type": "int", "default": 3},
}
# The keys of a MirrorImage.
MIRROR_IMAGE = {
    "name": {"type": "str", "required": True},
    "platform": {"type": "str", "required": True},
    "digest": {"type": "str", "required": True},
    "config": {"type": "dict", "required": True},
    "layers": {"type": "list", "elements": "dict", "required": True},
    "donors": {"type": "list", "elements": "dict", "default": []},
}
# Where conda and pip find packages.
PACKAGE_SOURCES = {
    "channels": {"type": "list", "elements": "str"},
    "conda_program": {"type": "str"},
    "pip": {"type": "dict"},
    "proxy": {"type": "str", "no_log": True},
    "no_proxy": {"type": "str"},
}
# For work that may take minutes: a token that names it, and the seconds to wait before answering with its progress.
JOB = {"job": {"type": "str"}, "wait": {"type": "int", "default": 0}}
# What the action of such a module reads.
PROGRESS_INTERVAL = 15
PROGRESS = {"progress_interval": {"type": "int", "default": PROGRESS_INTERVAL}, "progress_dir": {"type": "str"}}
# The options that carry our source or the hub's files, and the longest value of any other that is logged.
TEXT_OF_FILES = ("files", "scripts", "text")
LONGEST_LOGGED = 1000


class FailureKeys(TypedDict):
    """What every failed result has."""

    msg: str
    problem: Problem


class _NoResult(TypedDict, total=False):
    """What detached work answers in place of a result: its progress, or the problem that ended it."""

    progress: str
    bytes_read: int
    failed: bool
    problem: Problem


@dataclass(frozen=True)
class Unfinished:
    """The answer for detached work that is still running."""

    progress: str
    bytes_read: int


def failure_keys(problem: Problem) -> FailureKeys:
    return {"msg": f"{problem['message']}. {problem['remedy']}", "problem": problem}


def _for_the_journal(name: str, value: object) -> object:
    """Return an option's value, or a word on it if it is too long to log. A secret that the module is about to refuse stays out too."""
    size = len(str(value))
    is_of_files = name in TEXT_OF_FILES or (name == "images" and isinstance(value, dict))  # SIF files' orders, with their definitions
    if value and (is_of_files or size > LONGEST_LOGGED):
        return f"({size} characters)"
    return HIDDEN if name.endswith("_args") and isinstance(value, list) and exposure.in_arguments(value) else value


class Module(AnsibleModule):
    """An AnsibleModule that takes an empty value for an option that is not set, and turns a Failure into its result."""

    params: Any  # Each module has its own, which its specs have validated.

    def _load_params(self) -> None:
        """Drop the empty values of optional arguments before they are validated, so that their defaults apply."""
        super()._load_params()
        for name, spec in self.argument_spec.items():
            if not spec.get("required") and name in self.params and self.params[name] in (None, "", {}):
                del self.params[name]

    def _log_invocation(self) -> None:
        """Log the call without its bulk. With no_log, Ansible would search every result for each of those texts, and blank it there."""
        whole = self.params
        self.params = {name: _for_the_journal(name, value) for name, value in whole.items()}
        try:
            super()._log_invocation()
        finally:
            self.params = whole

    def _locked(self, work: Callable[[], T], exclusive: bool) -> T:
        lock = fileio.exclusive() if exclusive and not self.check_mode else contextlib.nullcontext()
        try:
            with lock:
                background.doing(lambda: "")  # It waits no longer. Work that has progress to tell says so itself.
                return work()
        except OSError as error:
            raise Failure.of(diagnose("The system refused", str(error), "step_failed")) from error

    def perform(self, work: Callable[[], T], exclusive: bool = False) -> T:
        """Return what work returns, or fail the module with the problem that it raises.

        Exclusive work waits for any other exclusive work on this host.
        """
        try:
            return self._locked(work, exclusive)
        except Failure as failure:
            self.fail_json(**failure_keys(failure.problem))
            raise  # fail_json has ended the process

    def attend(self, work: Callable[[], T], exclusive: bool = False) -> T | Unfinished:
        """Like perform, but in the detached process that the option job names, for as long as the option wait says."""
        job = self.params["job"]

        def detached() -> list[T] | background.Crash:
            try:
                return [self._locked(work, exclusive)]  # in a list, which tells it from the other answers
            except Failure as failure:
                return {"failed": True, "problem": failure.problem}

        def wait_for_it() -> T | Unfinished:
            if not re.fullmatch(r"[\w-]+", job):  # It becomes part of a folder's name.
                raise Failure("bad_setting", f"job is {job!r}, but may hold only letters, digits and dashes")
            answer = background.attend(job, self.params["wait"], detached)
            if isinstance(answer, list):
                return answer[0]
            no_result: _NoResult = {**answer}
            if "problem" in no_result:
                raise Failure.of(no_result["problem"])
            return Unfinished(no_result["progress"], no_result["bytes_read"])

        return self.perform(wait_for_it)

    def perform_long(self, work: Callable[[], T], exclusive: bool = False) -> T:
        """Like perform. But if an action follows the work, exit with its progress until it has ended."""
        if not self.params["job"]:
            return self.perform(work, exclusive)
        answer = self.attend(work, exclusive)
        if isinstance(answer, Unfinished):
            lease.renew_all()
            self.exit_json(changed=False, progress=answer.progress, bytes_read=answer.bytes_read)
            raise SystemExit  # exit_json has done so already
        return answer
