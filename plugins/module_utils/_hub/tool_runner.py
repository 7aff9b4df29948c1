"""Runs conda and pip for one environment, so that they leave nothing outside the folders that they are given."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .._system import process, transfer
from .records import PackageSources


@dataclass(frozen=True)
class ToolRunner:
    sources: PackageSources
    scratch: Path  # a temporary folder
    timeout: int

    def run(self, argv: list[str], extra_env: dict[str, str] | None = None) -> process.Outcome:
        env = transfer.proxy_env("localhost", self.sources["proxy"], self.sources["no_proxy"])
        env.update(TMPDIR=str(self.scratch), XDG_CACHE_HOME=str(self.scratch / "cache"), PYTHONNOUSERSITE="1", LC_ALL="C.UTF-8")
        env.update(HOME=str(self._stand_in_home()))
        env.update(PYTHONPATH="")  # pip would take what it finds there for installed.
        env.update(extra_env or {})
        return process.run(argv, self.timeout, env)

    def _stand_in_home(self) -> Path:
        """Return a temporary home with links to all that the real one has, except for the folders that the tools write to.

        No setting keeps every solver from making ~/.conda and ~/.cache, and they must still find ~/.condarc and ~/.netrc.
        """
        home, real = self.scratch / "home", Path.home()
        if home.exists():
            return home
        home.mkdir()
        links = [path for path in real.glob("*") if path.name not in (".conda", ".mamba", ".cache")]
        for pattern in (".conda/*condarc*", ".conda/aau_token", ".mamba/*rc*", ".mamba/auth"):
            links += real.glob(pattern)
        for path in links:
            link = home / path.relative_to(real)
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(path)
        return home
