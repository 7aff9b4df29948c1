"""What pulls and copies share: credentials on disk, proxies and retries."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .._problems import Failure
from . import fileio

T = TypeVar("T")
# Not rate_limited: a quota of six hours outlasts any back-off.
PASSING = ("registry_unreachable", "registry_error", "token_expired")


def with_retries(attempt: Callable[[], T], retries: int) -> T:
    for number in range(retries):
        try:
            return attempt()
        except Failure as failure:
            if failure.problem["code"] not in PASSING:
                raise
        time.sleep(min(2**number, 30))
    return attempt()


def write_auth_file(folder: Path, host: str, auth: str) -> Path:
    """Credentials in the form that skopeo and all engines read, which keeps them out of argv."""
    fileio.write(folder / "config.json", json.dumps({"auths": {host: {"auth": auth}}}), 0o600)
    return folder / "config.json"


def proxy_env(local_host: str, proxy: str | None = None, no_proxy: str | None = None) -> dict[str, str]:
    """The host's own proxy settings, or ours, with the cluster's registry kept off either."""
    listed = [os.environ.get("NO_PROXY") or os.environ.get("no_proxy"), no_proxy, local_host.rsplit(":", 1)[0]]
    env = dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, listed)))
    return {**env, **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), proxy)} if proxy else env
