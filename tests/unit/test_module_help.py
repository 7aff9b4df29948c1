"""The site's notes in "module help", through the real module systems."""

import subprocess

import pytest
from lab import module_systems

from unit.hubs import offer, publish

NOTES = 'Grüße — 日本語, "{$a}" [b] \\u00fc\nédition 2'


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize(("system", "has_own_tcl"), [("lmod", "yes"), ("lmod", "no"), ("modules", "")])
def test_notes_come_out_as_they_were_typed(tmp_path, system, has_own_tcl, locale):
    publish(tmp_path, {"n": offer("2.1")}, compiles=False, site_notes=f"{NOTES} 🙂")
    env = {"MODULEPATH": f"{tmp_path}/modulefiles", "HOME": str(tmp_path), "LC_ALL": locale, "LMOD_FAST_TCL_INTERP": has_own_tcl}
    env["PATH"] = module_systems.search_path(system)
    shown = subprocess.run([module_systems.program(system), "bash", "help", "pytorch"], env=env, capture_output=True, check=True)
    assert NOTES in shown.stderr.decode()
