"""What every module does around its one call."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from ansible.module_utils.basic import AnsibleModule

from . import _files
from ._diagnosis import diagnose
from ._problems import Failure
from ._records import Record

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


def finish(module: AnsibleModule, work: Callable[..., Record], exclusive: bool = False) -> None:
    """Exit with work(check=..., **arguments), or fail with the problem that it raises."""
    try:
        with _files.exclusive() if exclusive and not module.check_mode else contextlib.nullcontext():
            result = work(check=module.check_mode, **module.params)
    except Failure as failure:
        module.fail_json(msg=str(failure), problem=failure.problem)
    except OSError as error:
        module.fail_json(msg=str(error), problem=diagnose("The system refused", str(error), "step_failed"))
    else:
        module.exit_json(**{"changed": False, **result})
