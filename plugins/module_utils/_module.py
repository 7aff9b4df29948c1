"""What every module does around its one call."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from ansible.module_utils.basic import AnsibleModule

from ._problems import Failure
from ._system import background, fileio
from ._system.diagnosis import diagnose
from ._system.numbers import Record

# How to reach one registry. Credentials travel as base64(user:password): Ansible blanks a no_log value
# wherever it occurs in a result, which a short password such as "pytorch" would ruin.
ENDPOINT: Record = {
    "address": {"type": "str", "required": True},
    "ca": {"type": "str"},
    "cert_dir": {"type": "str"},
    "auth": {"type": "str", "no_log": True},
}
# Where to fetch an image: a registry, perhaps behind a proxy; or a folder of blobs, with the digest of the manifest among them.
SOURCE: Record = {
    **ENDPOINT,
    **{name: {"type": "str"} for name in ("address", "repository", "no_proxy", "blobs", "digest")},
    "proxy": {"type": "str", "no_log": True},
}
# Where conda and pip find packages.
PACKAGE_SOURCES: Record = {
    "channels": {"type": "list", "elements": "str"},
    "conda_program": {"type": "str"},
    "pip": {"type": "dict"},
    **{name: SOURCE[name] for name in ("proxy", "no_proxy")},
}
# For work that may take minutes: a token that names it, and the seconds to wait before answering with its progress.
JOB: Record = {"job": {"type": "str", "required": True}, "patience": {"type": "int", "required": True}}


def _caught(work: Callable[[], Record]) -> Record:
    try:
        return work()
    except Failure as failure:
        return {"failed": True, "problem": failure.problem}
    except OSError as error:
        return {"failed": True, "problem": diagnose("The system refused", str(error), "step_failed")}


def finish(module: AnsibleModule, work: Callable[..., Record], exclusive: bool = False) -> None:
    """Exit with work(check=..., **arguments), or fail with the problem that it raises."""
    arguments = dict(module.params)
    job, patience = arguments.pop("job", None), arguments.pop("patience", 0)

    def whole() -> Record:
        with fileio.exclusive() if exclusive and not module.check_mode else contextlib.nullcontext():
            return work(check=module.check_mode, **arguments)

    result = _caught(lambda: background.attend(job, patience, lambda: _caught(whole)) if job else whole())
    if result.get("failed"):
        module.fail_json(msg=result["problem"]["message"], problem=result["problem"])
    module.exit_json(**{"changed": False, **result})
