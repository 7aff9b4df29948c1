"""The site's notes in "module help", through the module system that this machine has."""

import subprocess

import pytest

from unit.hubs import MODULE_SYSTEMS, offer, publish

LMOD, MODULES = MODULE_SYSTEMS["lmod"], MODULE_SYSTEMS["modules"]
NOTES = 'Grüße — 日本語, "{$a}" [b] \\u00fc\nédition 2'


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize(("program", "has_own_tcl"), [(LMOD, "yes"), (LMOD, "no"), (MODULES, "")])
def test_notes_come_out_as_they_were_typed(tmp_path, program, has_own_tcl, locale):
    if not program.exists():
        pytest.skip(f"{program} is not installed")
    publish(tmp_path, {"n": offer("2.1")}, site_notes=f"{NOTES} 🙂")
    env = {"MODULEPATH": f"{tmp_path}/modulefiles", "HOME": str(tmp_path), "LC_ALL": locale, "LMOD_FAST_TCL_INTERP": has_own_tcl}
    shown = subprocess.run([program, "bash", "help", "pytorch"], env={**env, "PATH": "/usr/bin:/bin"}, capture_output=True, check=True)
    assert NOTES in shown.stderr.decode()
