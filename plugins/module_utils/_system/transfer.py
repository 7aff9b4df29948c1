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
# The problems that may pass by themselves. Not rate_limited: a quota of six hours outlasts any back-off.
TRANSIENT_CODES = ("registry_unreachable", "registry_error", "token_expired")


def with_retries(attempt: Callable[[], T], retries: int, codes: tuple[str, ...] = TRANSIENT_CODES) -> T:
    """Call attempt, and after a failure with one of these codes up to retries more times, with growing pauses."""
    for number in range(retries):
        try:
            return attempt()
        except Failure as failure:
            if failure.problem["code"] not in codes:
                raise
        time.sleep(min(2**number, 30))
    return attempt()


def auth_text(host: str, auth: str) -> str:
    """Return credentials in the form that skopeo and all engines read from a file, which keeps them out of argv."""
    return json.dumps({"auths": {host: {"auth": auth}}}) + "\n"


def write_auth_file(folder: Path, host: str, auth: str) -> Path:
    fileio.write(folder / "config.json", auth_text(host, auth), 0o600)
    return folder / "config.json"


def proxy_env(local_host: str, proxy: str | None = None, no_proxy: str | None = None) -> dict[str, str]:
    """Return the variables that keep local_host, the cluster's registry, off any proxy.

    Without a proxy of ours, the host's own stays in force.
    """
    inherited = os.environ.get("NO_PROXY") or os.environ.get("no_proxy")
    without_port = local_host.rsplit(":", 1)[0]
    exceptions = ",".join(part for part in (inherited, no_proxy, without_port) if part)
    env = {"no_proxy": exceptions, "NO_PROXY": exceptions}
    if proxy:
        env.update(http_proxy=proxy, https_proxy=proxy, HTTP_PROXY=proxy, HTTPS_PROXY=proxy)
    return env
